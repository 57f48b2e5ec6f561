//! Allocates devices to claims as kube-scheduler does: the first choice that works, going back where one does not.

use super::demand::{Claim, Request};
use super::inventory::{Cost, Device, Inventory};
use super::selectors::Matcher;

/// More pods than any node runs.
pub(super) const MAX_COPIES: usize = 1000;
/// The API server's limit for one claim.
const MAX_DEVICES: usize = 32;
/// The devices that one pod's allocation may try. A search that needs more counts as failed.
const MAX_STEPS: usize = 1000;

/// One alternative of a request, with the devices that could serve it.
struct Choice<'a> {
    claim: &'a Claim,
    request: &'a Request,
    count: usize,
    devices: Vec<(&'a Device, Cost)>,
}

struct Search<'a> {
    requests: &'a [Vec<Choice<'a>>],
    left: Vec<i64>,
    chosen: Vec<(&'a Choice<'a>, &'a Device)>,
    steps: usize,
}

/// How many pods, each with all these claims, the free devices serve.
pub(super) fn copies<'a>(claims: &'a [Claim], inventory: &'a Inventory, matcher: &mut Matcher) -> usize {
    let mut choice = |claim, request: &'a Request| {
        let selected = inventory.devices.iter().filter(|device| request.selects(device, matcher));
        let mut devices: Vec<_> = selected.filter_map(|it| Some((it, it.cost(&request.capacity)?))).collect();
        let count = request.count.unwrap_or(devices.len());
        devices.retain(|(device, _)| request.tolerates(device));
        devices.iter_mut().filter(|_| request.is_admin).for_each(|(_, cost)| cost.clear());
        (1..=devices.len()).contains(&count).then_some(Choice { claim, request, count, devices })
    };
    let all = claims.iter().flat_map(|claim| claim.requests.iter().map(move |alternatives| (claim, alternatives)));
    let requests: Vec<Vec<_>> =
        all.map(|(claim, all)| all.iter().filter_map(|it| choice(claim, it)).collect()).collect();
    if requests.iter().any(Vec::is_empty) {
        return 0;
    }
    let mut search = Search { requests: &requests, left: inventory.left.clone(), chosen: Vec::new(), steps: 0 };
    let mut allocates = || {
        (search.steps, search.chosen) = (0, Vec::new());
        search.serve(0)
    };
    (0..MAX_COPIES).take_while(|_| allocates()).count()
}

impl<'a> Search<'a> {
    fn serve(&mut self, request: usize) -> bool {
        let Some(choices) = self.requests.get(request) else { return true };
        choices.iter().any(|choice| self.pick(request, choice, 0, choice.count))
    }

    /// Picks `wanted` more of the choice's devices, from `first` on, and then serves the later requests.
    fn pick(&mut self, request: usize, choice: &'a Choice<'a>, first: usize, wanted: usize) -> bool {
        if wanted == 0 {
            return self.serve(request + 1);
        }
        let is_free = |left: &[i64], cost: &Cost| cost.iter().all(|(counter, amount)| *amount <= left[*counter]);
        let free: Vec<_> =
            (first..choice.devices.len()).filter(|at| is_free(&self.left, &choice.devices[*at].1)).collect();
        for at in free[..(free.len() + 1).saturating_sub(wanted)].iter().copied() {
            let (device, cost) = &choice.devices[at];
            if self.steps == MAX_STEPS || !self.allows(choice, device) {
                continue;
            }
            self.steps += 1;
            cost.iter().for_each(|(counter, amount)| self.left[*counter] -= amount);
            self.chosen.push((choice, device));
            if self.pick(request, choice, at + 1, wanted - 1) {
                return true;
            }
            self.chosen.pop();
            cost.iter().for_each(|(counter, amount)| self.left[*counter] += amount);
        }
        false
    }

    /// Whether the claim's constraints allow the device beside those that it has.
    fn allows(&self, choice: &Choice, device: &Device) -> bool {
        let earlier = || self.chosen.iter().filter(|(other, _)| std::ptr::eq(other.claim, choice.claim));
        earlier().count() < MAX_DEVICES
            && choice.claim.constraints.iter().all(|constraint| {
                let names = constraint.requests.as_deref().unwrap_or_default();
                let covers = |Request { name, .. }: &Request| {
                    names.is_empty() || names.iter().any(|it| it == name || name.split('/').next() == Some(it))
                };
                let attribute = constraint.match_attribute.as_ref().or(constraint.distinct_attribute.as_ref());
                let Some(attribute) = attribute.filter(|_| covers(choice.request)) else { return true };
                let (own, must_match) = (device.attribute(attribute), constraint.match_attribute.is_some());
                let mut others = earlier().filter(|(other, _)| covers(other.request));
                own.is_some() && others.all(|(_, other)| (other.attribute(attribute) == own) == must_match)
            })
    }
}
