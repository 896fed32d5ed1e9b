//! Every parser of stored or posted data, as a target that takes any bytes. The property tests and the fuzzer share them.
//!
//! Mutation never gets past a checksum or a cipher, so a target takes the bytes inside and wraps them itself.
//! It panics if the product does, or if what was accepted breaks a promise.

mod agent;
mod control;
mod fixture;
mod records;
mod restic;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs, for mutation to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Returns whether the input was accepted.
    pub run: fn(&[u8]) -> bool,
    /// How many cases the property test tries.
    pub cases: u32,
}

pub fn targets() -> impl Iterator<Item = &'static Target> {
    [records::TARGETS, agent::TARGETS, control::TARGETS, restic::TARGETS].into_iter().flatten()
}

/// The first byte chooses the target.
pub fn fuzz(input: &[u8]) {
    if let Some((&number, input)) = input.split_first()
        && let Some(target) = targets().nth(number.into())
    {
        (target.run)(input);
    }
}

/// Inputs for [`fuzz`], with a name for each.
pub fn corpus() -> impl Iterator<Item = (String, Vec<u8>)> {
    (0..).zip(targets()).flat_map(|(number, target)| {
        let named = move |(n, sample): (usize, Vec<u8>)| (format!("{}-{n}", target.name), numbered(number, &sample));
        (target.samples)().into_iter().enumerate().map(named)
    })
}

fn numbered(number: u8, bytes: &[u8]) -> Vec<u8> {
    [&[number], bytes].concat()
}
