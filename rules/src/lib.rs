//! The standard rules of `wavelog`.
