//! Which clusters need a security group rule.
//!
//! A group holds each rule once. The cluster that adds it gives it its ownership tags, and every other that needs it
//! adds a claim in a tag of its own. A rule with neither is the group's owner's, and is never touched.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::SecurityGroupRule;

use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::resource::{FaultClass, Mark, Record, SHARING_PREFIX, sharing_tag};

/// A rule's tags, as one cluster reads them.
pub struct Claims<'a> {
    rule: String,
    tags: Tags,
    cluster: &'a str,
}

impl<'a> Claims<'a> {
    pub fn of(rule: &SecurityGroupRule, cluster: &'a str) -> Self {
        Self { rule: text(rule.security_group_rule_id()), tags: ec2::tags(rule.tags()), cluster }
    }

    fn owner_mark(&self) -> Option<Mark> {
        Ownership::from_tags(&self.tags, self.cluster).mark().cloned()
    }

    fn claim(&self) -> Option<&str> {
        self.tags.get(&sharing_tag(self.cluster)).map(String::as_str)
    }

    /// The cluster's mark, if it has added the rule or claimed it.
    pub fn mark(&self) -> Option<Mark> {
        self.owner_mark().or_else(|| Ownership::from_claim(self.claim(), self.cluster).mark().cloned())
    }

    pub fn is_needed_by_others(&self) -> bool {
        let own = sharing_tag(self.cluster);
        let mut claims = self.tags.iter().filter(|(key, claim)| key.starts_with(SHARING_PREFIX) && !claim.is_empty());
        Ownership::is_of_another(&self.tags, self.cluster) || claims.any(|(key, _)| *key != own)
    }

    /// Marks the rule as one that the cluster needs. It becomes the cluster's own unless another has added it.
    pub async fn write(&self, aws: &Aws, mark: &Mark, labels: &Tags) -> Outcome {
        let claim = Mark { record: Record::default(), ..mark.clone() }.claim();
        let is_borrowed = self.owner_mark().is_none() && (self.claim().is_some() || self.is_needed_by_others());
        let needed =
            if is_borrowed { [(sharing_tag(self.cluster), claim)].into() } else { mark.owner_tags(&Tags::new()) };
        if needed.iter().all(|(key, value)| self.tags.get(key) == Some(value)) {
            return Ok(());
        }
        ec2::set_tags(aws, &self.rule, if is_borrowed { needed } else { mark.owner_tags(labels) }).await
    }

    /// Takes the cluster's mark off a rule that goes back to kops. One with a `Name` had the cluster's name from kops too.
    pub async fn hand_back(&self, aws: &Aws) -> Outcome {
        if self.mark().is_none() {
            return Ok(());
        }
        if self.owner_mark().is_none() || !self.tags.contains_key("Name") {
            return self.withdraw(aws).await;
        }
        let mut keys = ownership_keys(&self.tags, self.cluster);
        keys.retain(|key| key.starts_with("prov/"));
        ec2::remove_tags(aws, &self.rule, keys).await
    }

    /// Takes the cluster's mark off a rule that stays for others.
    pub async fn withdraw(&self, aws: &Aws) -> Outcome {
        let claim_key = sharing_tag(self.cluster);
        if self.owner_mark().is_some() {
            let mut keys = ownership_keys(&self.tags, self.cluster);
            keys.extend(self.claim().map(|_| claim_key));
            return ec2::remove_tags(aws, &self.rule, keys).await.or_gone();
        }
        match ec2::remove_tags(aws, &self.rule, vec![claim_key.clone()]).await.or_gone() {
            // An older policy can allow writing the tag and not removing it. An empty claim is none.
            Err(fault) if fault.class == FaultClass::Denied => {
                ec2::set_tag(aws, &self.rule, &claim_key, String::new()).await
            }
            other => other,
        }
    }
}

/// The other clusters that use the group, by these rules of its VPC, and that have claimed none of its rules. One that
/// an earlier prov last applied, or whose policy denies it the claims, may need some all the same.
pub fn silent_users(group: &str, listed: &[SecurityGroupRule], cluster: &str) -> Vec<String> {
    let is_in_group = |rule: &&SecurityGroupRule| rule.group_id() == Some(group);
    let is_from_group =
        |rule: &&SecurityGroupRule| rule.referenced_group_info().and_then(|peer| peer.group_id()) == Some(group);
    let tags = listed.iter().filter(|rule| is_in_group(rule) || is_from_group(rule)).map(|rule| ec2::tags(rule.tags()));
    let of_others = tags.filter(|tags| Ownership::is_of_another(tags, cluster));
    let users: BTreeSet<String> = of_others.filter_map(|mut tags| tags.remove("KubernetesCluster")).collect();
    let has_claimed =
        |user: &str| listed.iter().filter(is_in_group).any(|rule| Claims::of(rule, user).claim().is_some());
    users.into_iter().filter(|user| !has_claimed(user)).collect()
}
