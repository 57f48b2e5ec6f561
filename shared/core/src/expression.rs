//! Expressions in CEL, as node classes and device selectors have them.

use std::cmp::Ordering;
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::{Context, Env, ExecutionError, Program, ResolveResult, RuntimeOptions, extensions};

pub(crate) use cel::Value;

use crate::quantity::Quantity;

/// The API server's limit for a device selector.
const MAX_BYTES: usize = 10 * 1024;
/// A long chain of operators is parsed and evaluated by recursion.
const MAX_OPERATORS: usize = 150;
const MAX_NESTING: isize = 12;
const MAX_TEXT_BYTES: f64 = 1e8;
/// For all the loops of one evaluation.
const MAX_ITERATIONS: u64 = 1000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    for extension in [extensions::bindings, extensions::strings, extensions::sets] {
        env.add_extension(extension).expect("each extension is added once");
    }
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    env.into()
});

pub(crate) struct Expression(Program);

impl Expression {
    pub fn compile(text: &str) -> Result<Self, String> {
        let operators = text.matches(['+', '-', '*', '/', '%', '.', '[', '<', '>', '=', '?', '!']).count();
        let steps = text.chars().map(|c| isize::from("([{".contains(c)) - isize::from(")]}".contains(c)));
        let (_, nesting) = steps.fold((0, 0), |(depth, most), step| ((depth + step).max(0), depth.max(most)));
        if text.len() > MAX_BYTES || operators > MAX_OPERATORS || nesting > MAX_NESTING {
            return Err(format!(
                "it is over the limit of {MAX_BYTES} bytes, {MAX_OPERATORS} operators or {MAX_NESTING} levels"
            ));
        }
        if longest_text(text) > MAX_TEXT_BYTES {
            return Err("it could build a text that is too long".into());
        }
        // The later lines only draw a pointer to the place.
        let first_line = |error: cel::ParseErrors| error.to_string().lines().next().unwrap_or_default().to_owned();
        ENV.compile(text).map(Self).map_err(first_line)
    }

    pub fn evaluate(&self, variables: impl IntoIterator<Item = (&'static str, Value)>) -> Result<Value, String> {
        let mut context = Context::with_env(ENV.clone());
        add_functions(&mut context).map_err(|error| error.to_string())?;
        variables.into_iter().for_each(|(name, value)| context.add_variable_from_value(name, value));
        self.0.execute(&context).map_err(|error| error.to_string())
    }
}

/// A bound in bytes. Each variable can be added to itself, and each replacement can square a length.
fn longest_text(expression: &str) -> f64 {
    let count = |words: &[&str]| words.iter().map(|word| expression.matches(word).count()).sum::<usize>() as f64;
    let variables = count(&["bind", "map", "all", "exists", "filter", "optMap", "optFlatMap"]).max(1.0);
    let added = expression.len() as f64 * (1.0 + count(&["+"]) / variables).powf(variables);
    added.powf(1.0 + count(&["replace", "join", "format"]))
}

/// Karpenter's `min` and `max`, and Kubernetes' functions on quantities and versions.
fn add_functions(context: &mut Context) -> Result<(), impl std::error::Error + use<>> {
    context.add_function("min", |a: Value, b: Value| pick(a, b, Ordering::Less))?;
    context.add_function("max", |a: Value, b: Value| pick(a, b, Ordering::Greater))?;
    context.add_function("quantity", |text: Arc<String>| quantity(&text).ok_or_else(|| refusal("quantity", &text)))?;
    context.add_function("semver", |text: Arc<String>| version(&text).ok_or_else(|| refusal("semver", &text)))?;
    context.add_function("compareTo", |This(a): This<Value>, b: Value| compare(&a, &b).map(|it| it as i64))?;
    context.add_function("isLessThan", |This(a): This<Value>, b: Value| compare(&a, &b).map(Ordering::is_lt))?;
    context.add_function("isGreaterThan", |This(a): This<Value>, b: Value| compare(&a, &b).map(Ordering::is_gt))?;
    context.add_function("asInteger", |This(amount): This<f64>| amount as i64)?;
    context.add_function("asApproximateFloat", |This(amount): This<f64>| amount)?;
    ["major", "minor", "patch"].into_iter().enumerate().try_for_each(|(at, name)| {
        context.add_function(name, move |This(parts): This<Arc<Vec<Value>>>| -> ResolveResult {
            parts.get(at).cloned().ok_or_else(|| refusal(name, "that"))
        })
    })
}

/// Quantities are plain numbers here.
pub(crate) fn quantity(text: &str) -> Option<Value> {
    text.parse::<Quantity>().ok().map(|amount| Value::Float(amount.as_f64()))
}

/// Versions are lists of three numbers, and then 0 for a pre-release or 1 for a release.
pub(crate) fn version(text: &str) -> Option<Value> {
    let text = text.split('+').next()?;
    let numbers = text.split('-').next()?.split('.').map(|part| part.parse().ok().map(Value::Int));
    let mut parts = numbers.collect::<Option<Vec<_>>>().filter(|parts| parts.len() == 3)?;
    parts.push(Value::Int((!text.contains('-')).into()));
    Some(parts.into())
}

fn compare(a: &Value, b: &Value) -> Result<Ordering, ExecutionError> {
    let order = match (a, b) {
        (Value::List(a), Value::List(b)) => a.iter().partial_cmp(b.iter()),
        _ => a.partial_cmp(b),
    };
    order.ok_or_else(|| ExecutionError::ValuesNotComparable(a.clone(), b.clone()))
}

/// Of an integer and a double, the result is a double whichever wins.
fn pick(a: Value, b: Value, wanted: Ordering) -> ResolveResult {
    let has_double = matches!((&a, &b), (Value::Float(_), _) | (_, Value::Float(_)));
    Ok(match if compare(&a, &b)? == wanted { a } else { b } {
        Value::Int(number) if has_double => Value::Float(number as f64),
        other => other,
    })
}

fn refusal(function: &str, argument: &str) -> ExecutionError {
    ExecutionError::function_error(function, format!("it cannot take {argument:?}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Result<Value, String> {
        Expression::compile(text)?.evaluate([("n", Value::Int(4))])
    }

    #[test]
    fn kubernetes_functions_order_quantities_and_versions() {
        for text in [
            "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('1024Mi') == quantity('1Gi')",
            "quantity('500m').compareTo(quantity('1')) == -1 && quantity('2k').asInteger() == 2000",
            "semver('10.0.0').isGreaterThan(semver('8.9.0')) && semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))",
            "semver('8.6.1').major() == 8 && semver('8.6.1').minor() == 6 && semver('8.6.1+b').patch() == 1",
            "cel.bind(name, 'NVIDIA H100', name.lowerAscii().matches('^.*h100$'))",
            "min(n, 2) == 2 && max(n, 0.5) * 2.0 == 8.0",
        ] {
            assert_eq!(value(text), Ok(Value::Bool(true)), "{text}");
        }
    }

    #[test]
    fn what_would_take_long_or_recurse_deeply_is_refused() {
        // The stack of a main thread, on which the functions and the CLI run.
        std::thread::Builder::new().stack_size(8 << 20).spawn(check_limits).unwrap().join().unwrap();
    }

    fn check_limits() {
        let ten = "[0,1,2,3,4,5,6,7,8,9]";
        let loops = (0..9).fold("true".to_owned(), |inner, depth| format!("{ten}.all(x{depth}, {inner})"));
        let nested = format!("{}1{}", "(".repeat(4000), ")".repeat(4000));
        let doubled = (0..9).fold("n".to_owned(), |inner, _| format!("cel.bind(s, s+s+s+s+s+s+s+s+s+s, {inner})"));
        assert!(value(&format!("cel.bind(s, 'text', {doubled})")).unwrap_err().contains("too long"));
        for text in [loops, nested, "1+".repeat(5000) + "1", "n +".into(), "m".into(), "n / 0".into()] {
            assert!(value(&text).is_err(), "{text}");
        }
        assert_eq!(value(&("1+".repeat(80) + "n")), Ok(Value::Int(84)));
        assert_eq!(value(&format!("{}n{}", "(".repeat(12), ")".repeat(12))), Ok(Value::Int(4)));
        assert_eq!(value(&("true||".repeat(1500) + "true")), Ok(Value::Bool(true)));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]
        #[test]
        fn no_text_panics(parts in prop::collection::vec(prop::sample::select(PARTS), 0..9)) {
            drop(value(&parts.concat()));
        }
    }

    const PARTS: &[&str] = &[
        "n",
        "1",
        "-",
        "+",
        "(",
        ")",
        "[",
        "]",
        "{",
        "}",
        "'",
        "é",
        ".",
        ",",
        "?",
        ":",
        "max(",
        "semver(",
        ".major()",
        "\\",
        "9223372036854775807",
        "cel.bind(",
        ".all(",
        "!",
        " ",
    ];
}
