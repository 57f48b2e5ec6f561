//! Rules on the shape of the workspace's code that the compiler does not enforce. Test code is exempt from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};

/// The crates that only decide, so that the simulator and a replay get the same result as a function.
const PURE_CRATES: [&str; 3] = ["core", "planner", "controllers"];
const IMPURE_NAMES: [&str; 6] = ["Timestamp::now", "Zoned::now", "Instant::now", "SystemTime", "std::fs", "std::env"];
/// The part of `std::net` that only parses and prints.
const ADDRESS_TYPES: [&str; 3] = ["IpAddr", "Ipv4Addr", "Ipv6Addr"];

/// What one module's own code mentions, without its submodules.
#[derive(Default)]
struct Module {
    /// From the crate's root, which has the empty path.
    path: Vec<String>,
    /// The paths in `use` items, types, expressions and macro calls.
    mentions: Vec<Vec<String>>,
    strings: Vec<String>,
    has_async: bool,
    submodules: Vec<syn::ItemMod>,
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(it) => self.add_use(&with(&it.ident), &it.tree),
            syn::UseTree::Name(it) => self.mentions.push(with(&it.ident)),
            syn::UseTree::Rename(it) => self.mentions.push(with(&it.ident)),
            syn::UseTree::Glob(_) => self.mentions.push(prefix.to_vec()),
            syn::UseTree::Group(it) => it.items.iter().for_each(|tree| self.add_use(prefix, tree)),
        }
    }

    /// `syn` leaves the arguments of macros and attributes unparsed.
    fn add_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colons) = (Vec::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(it) if it.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) => {
                    if colons != 2 {
                        self.mentions.push(std::mem::take(&mut path));
                    }
                    self.has_async |= name == "async";
                    path.push(name.to_string());
                }
                TokenTree::Literal(it) => self.visit_lit(&syn::Lit::new(it)),
                TokenTree::Group(it) => self.add_tokens(it.stream()),
                TokenTree::Punct(_) => {}
            }
            colons = 0;
        }
        self.mentions.push(path);
    }

    /// The name at the crate's root that a `crate::` or `super::` path goes through.
    fn top_level_name<'a>(&self, mention: &'a [String]) -> Option<&'a String> {
        let supers = mention.iter().take_while(|it| *it == "super").count();
        if mention.first()? == "crate" {
            mention.get(1)
        } else {
            mention.get(supers).filter(|_| supers == self.path.len())
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_for_tests(&item.attrs) {
            self.submodules.push(item.clone());
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            self.add_use(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(call.tokens.clone());
    }

    fn visit_meta_list(&mut self, list: &syn::MetaList) {
        self.add_tokens(list.tokens.clone());
    }

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.strings.push(text.value());
    }

    fn visit_signature(&mut self, signature: &syn::Signature) {
        self.has_async |= signature.asyncness.is_some();
        visit::visit_signature(self, signature);
    }

    fn visit_expr(&mut self, expr: &syn::Expr) {
        self.has_async |=
            matches!(expr, syn::Expr::Async(_) | syn::Expr::Closure(syn::ExprClosure { asyncness: Some(_), .. }));
        visit::visit_expr(self, expr);
    }
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let mut conditions =
        attributes.iter().filter_map(|it| it.meta.require_list().ok()).filter(|it| it.path.is_ident("cfg"));
    conditions.any(|it| ["test", r#"any(test,feature="testing")"#].contains(&&*it.tokens.to_string().replace(' ', "")))
}

fn parse(file: &Path) -> Vec<syn::Item> {
    syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap_or_else(|error| panic!("{file:?}: {error}")).items
}

/// The module with these items and all below it, whose files are in `folder`.
fn modules(items: &[syn::Item], path: Vec<String>, folder: &Path) -> Vec<Module> {
    let mut module = Module { path, ..Module::default() };
    items.iter().for_each(|item| module.visit_item(item));
    let mut all = Vec::new();
    for child in std::mem::take(&mut module.submodules) {
        let name = child.ident.to_string();
        let folder = folder.join(&name);
        let file = Some(folder.with_extension("rs")).filter(|it| it.exists()).unwrap_or_else(|| folder.join("mod.rs"));
        let items = child.content.map_or_else(|| parse(&file), |(_, items)| items);
        all.extend(modules(&items, [&module.path[..], &[name]].concat(), &folder));
    }
    all.push(module);
    all
}

/// The crates under `shared/` and the CLI, by the name of their folder.
fn crates() -> BTreeMap<String, Vec<Module>> {
    let shared = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let folders = fs::read_dir(&shared).unwrap().map(|entry| entry.unwrap().path()).chain([shared.join("../cli")]);
    let read = |folder: PathBuf| {
        let root = ["src/lib.rs", "src/main.rs"].iter().map(|it| folder.join(it)).find(|it| it.exists())?;
        Some((folder.file_name()?.to_str()?.to_owned(), modules(&parse(&root), Vec::new(), &folder.join("src"))))
    };
    folders.filter_map(read).collect()
}

/// Cycles between top-level modules, and imports that could hide one by going through the crate's root.
fn import_faults(modules: &[Module]) -> BTreeSet<String> {
    let mut imports: BTreeMap<&str, BTreeSet<&str>> =
        modules.iter().filter_map(|module| Some((module.path.first()?.as_str(), BTreeSet::new()))).collect();
    let mut faults = BTreeSet::new();
    for module in modules {
        let Some(from) = module.path.first() else { continue };
        for to in module.mentions.iter().filter_map(|it| module.top_level_name(it)).filter(|to| *to != from) {
            if imports.contains_key(to.as_str()) {
                imports.entry(from).or_default().insert(to);
            } else {
                faults.insert(format!("{} imports crate::{to} without naming its module", module.path.join("::")));
            }
        }
    }
    let mut done = BTreeSet::new();
    for start in imports.keys() {
        find_cycles(&imports, &[start], &mut done, &mut faults);
    }
    faults
}

/// Searches depth first from the end of `path`.
fn find_cycles<'a>(
    imports: &BTreeMap<&'a str, BTreeSet<&'a str>>,
    path: &[&'a str],
    done: &mut BTreeSet<&'a str>,
    cycles: &mut BTreeSet<String>,
) {
    let (last, before) = path.split_last().unwrap();
    if let Some(start) = before.iter().position(|it| it == last) {
        cycles.insert(format!("cycle: {}", path[start..].join(" -> ")));
    } else if done.insert(last) {
        imports[last].iter().for_each(|next| find_cycles(imports, &[path, &[next]].concat(), done, cycles));
    }
}

fn purity_faults(modules: &[Module]) -> BTreeSet<String> {
    let is_impure = |path: &String| {
        let is_address = ADDRESS_TYPES.iter().any(|it| path.contains(it));
        IMPURE_NAMES.iter().any(|it| path.contains(it)) || (path.starts_with("std::net") && !is_address)
    };
    let mut faults = BTreeSet::new();
    for module in modules {
        let found = module.mentions.iter().map(|it| it.join("::")).filter(is_impure);
        let found = found.chain(module.has_async.then(|| "async".to_owned()));
        faults.extend(found.map(|what| format!("{} uses {what}", module.path.join("::"))));
    }
    faults
}

fn key_faults(modules: &[Module]) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    for module in modules.iter().filter(|module| module.path != ["keys"]) {
        let keys = module.strings.iter().filter(|text| text.starts_with("joiner/"));
        faults.extend(keys.map(|key| format!("{} spells out {key}", module.path.join("::"))));
    }
    faults
}

fn assert_none(check: fn(&[Module]) -> BTreeSet<String>, applies_to: impl Fn(&str) -> bool) {
    let crates = crates();
    assert!(PURE_CRATES.iter().chain(&["cli"]).all(|name| crates[*name].len() > 1), "the sources were not found");
    let checked = crates.iter().filter(|(name, _)| applies_to(name));
    let faults: Vec<_> =
        checked.flat_map(|(name, it)| check(it).into_iter().map(move |it| format!("{name}: {it}"))).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// The simulator does not keep this rule: its API server, EC2 and kubelets call each other through one shared world.
#[test]
fn the_top_level_modules_of_a_crate_import_each_other_in_one_direction() {
    assert_none(import_faults, |name| name != "sim");
}

#[test]
fn the_crates_that_decide_do_no_io_and_read_no_clock() {
    assert_none(purity_faults, |name| PURE_CRATES.contains(&name));
}

/// The simulator's checker spells keys out on purpose, since it must share no code with what it checks.
#[test]
fn joiners_keys_are_spelled_out_in_one_module() {
    assert_none(key_faults, |name| name != "sim");
}

#[test]
fn each_rule_finds_what_breaks_it_outside_tests() {
    let source = r#"
        mod a { use crate::{b::B, Root}; async fn wait() {} }
        mod b { mod inner { fn f() { super::super::c::g(jiff::Timestamp::now()); } } }
        mod c { use std::net::{IpAddr, TcpStream}; fn g() { println!("{} {}", crate::a::A, "joiner/stray"); } }
        mod keys { const KEY: &str = "joiner/fine"; #[cfg(test)] mod tests { use {crate::Root, std::fs}; } }
    "#;
    let modules = modules(&syn::parse_file(source).unwrap().items, Vec::new(), Path::new(""));
    let found = |check: fn(&[Module]) -> BTreeSet<String>| Vec::from_iter(check(&modules));
    assert_eq!(found(import_faults), ["a imports crate::Root without naming its module", "cycle: a -> b -> c -> a"]);
    assert_eq!(
        found(purity_faults),
        ["a uses async", "b::inner uses jiff::Timestamp::now", "c uses std::net::TcpStream"]
    );
    assert_eq!(found(key_faults), ["c spells out joiner/stray"]);
}
