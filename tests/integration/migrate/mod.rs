//! `migrate cluster`, on the clusters that real kops built and that `../shared/kops` has recorded. No machine boots here.

mod crashes;
mod obstacles;
mod site;
mod takeover;
mod teams;
