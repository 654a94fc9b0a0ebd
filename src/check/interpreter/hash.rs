//! Seedless hashes: every "random" value of a run is a pure function of where it is.

use std::hash::{BuildHasher, Hash};

use multiversion::multiversion;
use rustc_hash::FxBuildHasher;

pub fn mix(state: u64, value: u64) -> u64 {
    let mixed = (state.rotate_left(23) ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

/// A cheaper step for loops over lanes. It is one-to-one in each argument.
pub fn stir(state: u32, value: u32) -> u32 {
    let mixed = (state.rotate_left(13) ^ value).wrapping_add(0x7f4a_7c15).wrapping_mul(0x9e37_79b1);
    mixed ^ mixed >> 15
}

/// Stirs each lane's value into its state. Plain x86-64 cannot multiply a vector of dwords.
#[multiversion(targets("x86_64+avx2"))]
pub fn stir_lanes(states: &mut [u32], values: &[u32]) {
    states.iter_mut().zip(values).for_each(|(state, &value)| *state = stir(*state, value));
}

/// Stirs one value into every lane's state.
#[multiversion(targets("x86_64+avx2"))]
pub fn stir_all(states: &mut [u32], value: u32) {
    states.iter_mut().for_each(|state| *state = stir(*state, value));
}

pub fn of(value: impl Hash) -> u64 {
    mix(0, FxBuildHasher.hash_one(value))
}
