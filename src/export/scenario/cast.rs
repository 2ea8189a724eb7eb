//! The C variables that stand for a scenario's names.

use crate::export::code::{indented, wrapped};
use crate::lab::{Name, Op, Scenario, Storage, Type, Variant};
use crate::text::join;

/// One variant of a scenario, with its things and its data in order of first mention.
pub struct Cast<'a> {
    pub scenario: &'a Scenario,
    pub variant: Variant,
    things: Vec<&'a Name>,
    data: Vec<&'a Name>,
}

/// Names may differ only in punctuation, so each after the first of such a group has its place in its prefix.
fn identifier(prefix: &str, all: &[&Name], name: &str) -> String {
    let plain = |name: &str| name.replace(['.', '-'], "_");
    match all.iter().filter(|known| plain(known) == plain(name)).position(|known| *known == name) {
        Some(place @ 1..) => format!("{prefix}{}_{}", place + 1, plain(name)),
        _ => format!("{prefix}_{}", plain(name)),
    }
}

impl<'a> Cast<'a> {
    pub fn new(scenario: &'a Scenario, variant: Variant) -> Cast<'a> {
        let (mut things, mut data) = (Vec::new(), Vec::new());
        for (_, step) in scenario.steps_of(variant) {
            match (&step.op, step.op.defines()) {
                (_, Some((name, _))) if !things.contains(&name) => things.push(name),
                (Op::Fill { data: name, .. }, _) if !data.contains(&name) => data.push(name),
                _ => {}
            }
        }
        Cast { scenario, variant, things, data }
    }

    pub fn thing(&self, name: &str) -> String {
        identifier("the", &self.things, name)
    }

    pub fn data(&self, name: &str) -> String {
        identifier("data", &self.data, name)
    }

    /// A member of a thing, or `NULL` if none is named.
    pub fn member(&self, name: Option<&Name>, member: &str) -> String {
        name.map_or("NULL".to_owned(), |name| format!("{}.{member}", self.thing(name)))
    }

    pub fn type_of(&self, name: &str) -> Option<Type> {
        self.scenario.type_of(self.variant, name)
    }

    pub fn is_on_host(&self, name: &str) -> bool {
        matches!(self.type_of(name), Some(Type::Memory(Storage::Pinned | Storage::Pageable)))
    }

    pub fn definitions(&self) -> String {
        let thing = |name: &&Name| {
            let storage = match self.type_of(name) {
                Some(Type::Memory(storage)) => storage.to_string().to_uppercase(),
                _ => "NO_MEMORY".to_owned(),
            };
            format!("static Thing {} = {{{storage}, {{0}}, NULL, 0}};", self.thing(name))
        };
        let list = |declaration: &str, names: Vec<String>| {
            let items = names.iter().map(|name| format!("&{name}")).chain(["NULL".to_owned()]);
            format!("{declaration}[] = {{\n{}}};", indented(&wrapped(items, ", ")))
        };
        let things = list("Thing *things", self.things.iter().map(|name| self.thing(name)).collect());
        let data = list("Data *all_data", self.data.iter().map(|name| self.data(name)).collect());
        let lines = self.things.iter().map(thing).chain([things, String::new()]);
        join(lines.chain(self.data.iter().map(|name| self.define_data(name))).chain([data]), "\n")
    }

    /// The keys are those of `lab run`, so that the sums are too.
    fn define_data(&self, name: &str) -> String {
        let Scenario { geometry, threads, .. } = self.scenario;
        let steps = self.scenario.steps_of(self.variant).map(|(_, step)| step);
        let fills: Vec<_> = steps.filter(|step| matches!(&step.op, Op::Fill { data, .. } if data == name)).collect();
        let rounds = fills.iter().filter_map(|step| step.race).map(|race| race.rounds).max().unwrap_or(1);
        let key = |round| format!("{:#018x}", geometry.holding(Storage::Device, Some(name), round).paint.key);
        let (keys, writer) = (identifier("keys", &self.data, name), fills.first().map_or(0, |step| step.thread));
        format!(
            "static const u64 {keys}[] = {{{}}};\nstatic Data {} = {{\"{}'s data {name}\", {keys}, -1}};",
            wrapped((0..rounds).map(key), ", ").replace('\n', "\n    "),
            self.data(name),
            threads[writer]
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_only_in_punctuation_stay_apart() {
        let names = ["a.b", "a-b", "a_b", "int"].map(str::to_owned);
        let spelled = names.each_ref().map(|name| identifier("the", &names.each_ref(), name));
        assert_eq!(spelled, ["the_a_b", "the2_a_b", "the3_a_b", "the_int"]);
    }
}
