//! Checks a patched jar before it is written, so that `patch` is right or refuses.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use num_bigint::BigUint;

use super::Patcher;
use super::constants::{for_each_string, moduli};
use crate::client::hosts::HostChange;
use crate::client::jar::Class;
use crate::client::numbers::{self, Numbers};
use crate::crypto::Key;

impl Patcher<'_> {
    /// Reads the copy as it read the original, and fails unless it now holds the proxy's key and nothing else changed.
    pub(super) fn confirm(&self, copy: &[Class], proxy: &Key, hosts: &[HostChange]) -> Result<()> {
        let server = &self.report.server_key;
        let numbers = numbers::find(copy);
        let advice = "Put the key that `runetap keygen` prints into the client's source instead";

        let mut expected = moduli(self.classes, self.numbers);
        expected.remove(server.modulus());
        expected.insert(proxy.modulus().clone());
        let mut found = moduli(copy, &numbers);
        // A long exponent can pass for a modulus.
        for held in [&mut expected, &mut found] {
            held.retain(|it| {
                Some(it) != server.public_exponent() && Some(it) != proxy.public_exponent()
            });
        }
        ensure!(
            found == expected,
            "the copy would not hold the right moduli. {advice}"
        );

        let exponents = |numbers: &Numbers, modulus: &BigUint| -> BTreeSet<BigUint> {
            let with_modulus = numbers
                .pairs
                .iter()
                .filter(|(one, _)| one.value == *modulus);
            with_modulus
                .map(|(_, other)| other.value.clone())
                .filter(|other| !expected.contains(other))
                .collect()
        };
        let is_proxys = |exponent: &BigUint| Some(exponent) == proxy.public_exponent();
        let was_found = !exponents(self.numbers, server.modulus()).is_empty();
        let own = exponents(&numbers, proxy.modulus());
        ensure!(
            own.iter().all(is_proxys) && was_found != own.is_empty(),
            "the copy would not hold the right exponent. {advice}"
        );
        for other in expected.iter().filter(|&other| other != proxy.modulus()) {
            let mut before = exponents(self.numbers, other);
            before.remove(server.modulus());
            ensure!(
                exponents(&numbers, other) == before,
                "the copy would have another exponent for another key. {advice}"
            );
        }

        let mut stale = hosts
            .iter()
            .filter(|host| !hosts.iter().any(|other| host.is_in(other.new.as_bytes())));
        let is_left = |host: &&HostChange| {
            let mut is_left = false;
            for_each_string(copy, |_, _, text| is_left |= host.is_in(text));
            is_left
        };
        stale.find(is_left).map_or(Ok(()), |host| {
            Err(anyhow!("the copy would still name {}", host.old))
        })
    }
}
