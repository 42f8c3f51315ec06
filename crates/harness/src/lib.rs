//! Verifying and measuring layouts on any store.
