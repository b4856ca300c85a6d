use aws_sdk_eventbridge::operation::put_rule::builders::PutRuleFluentBuilder;
use aws_sdk_eventbridge::types::{RuleState, Tag, Target};

use crate::cloud::aws::ec2::new_id;
use crate::cloud::aws::fault::classify;
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::non_default::{self, NonDefault, presence};
use crate::value::Value;

/// The id of the one target that prov gives a rule.
pub const TARGET: &str = "prov";

fields! {
    /// Sends the events of the default bus that match a pattern to a target.
    pub struct EventRule {
        id: String => output,
        name: String => required key locator replace max(64),
        pattern: Value => required,
        disabled: bool,
        /// An ARN.
        target: String => required,
        non_default_settings: NonDefault => watched,
        tags: Tags => merged,
        arn: String => output,
    }
}

fn tag_list(tags: Tags) -> Outcome<Option<Vec<Tag>>> {
    let built = tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    Ok(Some(built.collect::<Result<_, _>>()?))
}

/// A rule has five at most, so they come in one page.
async fn targets(aws: &Aws, rule: &str) -> Outcome<Vec<Target>> {
    let answer = aws.events.list_targets_by_rule().rule(rule).send().await.or_absent()?;
    Ok(answer.and_then(|answer| answer.targets).unwrap_or_default())
}

/// Each of these hands the target something other than the event.
fn rewrites(target: &Target) -> NonDefault {
    non_default::among([
        ("Input", presence(target.input().is_some()), ""),
        ("InputPath", text(target.input_path()), "$"),
        ("InputTransformer", presence(target.input_transformer().is_some()), ""),
    ])
}

async fn read(aws: &Aws, name: String, cluster: &str) -> Outcome<Option<Seen<EventRule>>> {
    let Some(found) = aws.events.describe_rule().name(&name).send().await.or_absent()? else { return Ok(None) };
    let arn = text(found.arn());
    let tags = async { aws.events.list_tags_for_resource().resource_arn(&arn).send().await.or_absent() };
    let (targets, Some(tags)) = try_join!(targets(aws, &name), tags)? else { return Ok(None) };
    let target = targets.iter().find(|target| target.id == TARGET);
    let rule = EventRule {
        id: name.clone(),
        name,
        pattern: serde_json::from_str(&text(found.event_pattern())).unwrap_or_default(),
        disabled: found.state() == Some(&RuleState::Disabled),
        target: text(target.map(Target::arn)),
        non_default_settings: target.map(rewrites).unwrap_or_default(),
        tags: tags.tags().iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect(),
        arn,
    };
    Ok(Some(Seen::new(Ownership::from_tags(&rule.tags, cluster), rule)))
}

/// Calls about targets succeed as a whole, and name what failed in their answers.
fn entry_failed(action: &str, code: Option<&str>, cause: Option<&str>) -> Outcome {
    let (code, cause) = (text(code), text(cause));
    Err(Fault::new(classify(&code, &cause, 400), format!("{action}: {code}: {cause}")))
}

impl EventRule {
    fn put(&self, aws: &Aws) -> PutRuleFluentBuilder {
        let state = if self.disabled { RuleState::Disabled } else { RuleState::Enabled };
        aws.events.put_rule().name(&self.name).event_pattern(self.pattern.to_string()).state(state)
    }
}

#[async_trait]
impl Kind for EventRule {
    type Cloud = Aws;

    const KIND: &'static str = "aws.event_rule";

    fn schema() -> Schema {
        Schema { kops_types: &["EventBridgeRule", "EventBridgeTarget"], ..Self::base("events", Phase::Cluster) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![
                action("events:DescribeRule"),
                action("events:ListTargetsByRule"),
                action("events:ListTagsForResource"),
            ],
            writes: vec![
                action("events:PutRule").surely(&[Created, Changed(Self::pattern), Changed(Self::disabled)]),
                action("events:DeleteRule"),
                action("events:PutTargets").surely(&[Gains(Self::target), Reset]),
                action("events:RemoveTargets").surely(&[Held(Self::target)]),
                action("events:TagResource"),
                action("events:UntagResource"),
            ],
            on_request: true,
            ..Permissions::default()
        };
        permissions.scoped_in("events", |needs, duty, _| needs.on_names(duty, "events", "rule/"))
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_cloudwatch_event_rule",
            attributes: &[("name", Self::id), ("name", Self::name), ("arn", Self::arn)],
            resources,
            lookup: None,
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let reads = Self::wanted(query, "name").into_iter().map(|name| read(aws, name, &query.cluster));
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let made = self.put(aws).set_tags(tag_list(job.mark.tags(&self.tags))?).send().await?;
        Ok(Self { id: self.name.clone(), arn: new_id(made.rule_arn())?, target: String::new(), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if (&self.pattern, self.disabled) != (&old.pattern, old.disabled) {
            self.put(aws).send().await?;
        }
        if self.target != old.target || !old.non_default_settings.is_empty() {
            let target = Target::builder().id(TARGET).arn(&self.target).build()?;
            let answer = aws.events.put_targets().rule(&self.name).targets(target).send().await?;
            if let Some(failed) = answer.failed_entries().first() {
                return entry_failed("events:PutTargets", failed.error_code(), failed.error_message());
            }
        }
        if let Some((removed, tags)) = job.retag(&old.tags, &self.tags) {
            if !removed.is_empty() {
                aws.events.untag_resource().resource_arn(&old.arn).set_tag_keys(Some(removed)).send().await?;
            }
            aws.events.tag_resource().resource_arn(&old.arn).set_tags(tag_list(tags)?).send().await?;
        }
        Ok(())
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        let ids: Vec<String> = targets(aws, &self.name).await?.into_iter().map(|target| target.id).collect();
        if !ids.is_empty() {
            let answer = aws.events.remove_targets().rule(&self.name).set_ids(Some(ids)).send().await.or_absent()?;
            if let Some(failed) = answer.as_ref().and_then(|answer| answer.failed_entries().first()) {
                return entry_failed("events:RemoveTargets", failed.error_code(), failed.error_message());
            }
        }
        aws.events.delete_rule().name(&self.name).send().await.or_gone()
    }
}

fn resources(rule: &Subject<'_>) -> Vec<Block> {
    let own = rule.resource(&[("name", EventRule::name)]).set("event_pattern", rule.json(EventRule::pattern));
    let own = own.set("state", if rule.get(EventRule::disabled).is_empty() { "ENABLED" } else { "DISABLED" });
    let target = rule.companion("aws_cloudwatch_event_target", "target").set("rule", rule.own("name"));
    vec![own.set("tags", rule.tags()), target.set("target_id", TARGET).set("arn", rule.get(EventRule::target))]
}
