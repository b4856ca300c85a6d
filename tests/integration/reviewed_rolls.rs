//! An upgrade that goes from a saved plan to replaced machines.
