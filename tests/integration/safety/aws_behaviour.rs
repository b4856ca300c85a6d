//! Where AWS behaves otherwise than moto does.
