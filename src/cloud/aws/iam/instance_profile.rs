use super::role::Role;
use super::{tag_list, tags};
use crate::cloud::aws::kind::prelude::*;
use crate::cloud::aws::rights::texts;

fields! {
    pub struct InstanceProfile {
        id: String => output,
        name: String => required key locator replace max(128),
        role: String => refers(&["aws.iam_role"]),
        tags: Tags => merged,
    }
}

impl InstanceProfile {
    async fn remove_role(&self, aws: &Aws, role: &str) -> Outcome {
        let Some(role) = given(role) else { return Ok(()) };
        aws.iam
            .remove_role_from_instance_profile()
            .instance_profile_name(&self.name)
            .role_name(role)
            .send()
            .await
            .or_gone()
    }
}

#[async_trait]
impl Kind for InstanceProfile {
    type Cloud = Aws;

    const KIND: &'static str = "aws.instance_profile";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            kops_types: &["IAMInstanceProfile", "IAMInstanceProfileRole"],
            risks: dangers,
            ..Self::base("iam", Phase::Iam)
        }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("iam:GetInstanceProfile")],
            writes: vec![
                action("iam:CreateInstanceProfile").creates(),
                action("iam:DeleteInstanceProfile"),
                action("iam:AddRoleToInstanceProfile").surely(&[Gains(Self::role)]),
                action("iam:PassRole").surely(&[Gains(Self::role)]).scoped(passed_roles),
                action("iam:RemoveRoleFromInstanceProfile").surely(&[
                    Loses(Self::role),
                    Replaced(Self::role),
                    Held(Self::role),
                ]),
                action("iam:TagInstanceProfile")
                    .also_scoped(|needs, duty, _| needs.on_names(duty, "iam", "instance-profile/")),
                action("iam:UntagInstanceProfile"),
            ],
            arn: Some(|needs, _, name| Some(needs.arn("iam", &format!("instance-profile/{name}")))),
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_iam_instance_profile",
            attributes: &[("name", Self::id), ("name", Self::name)],
            source_attributes: &[("role_name", Self::role)],
            resources: |profile| {
                vec![profile.resource(&[("name", Self::name), ("role", Self::role)]).set("tags", profile.tags())]
            },
            lookup: Some(|profile, source| terraform::find(profile, source, "name", &[("name", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let read =
            async |name: String| aws.iam.get_instance_profile().instance_profile_name(name).send().await.or_absent();
        let answers = try_join_all(Self::wanted(query, "name").into_iter().map(read)).await?;
        let seen = answers.into_iter().filter_map(|answer| answer?.instance_profile).map(|profile| {
            let (tags, role) = (tags(profile.tags()), text(profile.roles.first().map(|role| &role.role_name)));
            let name = profile.instance_profile_name;
            Seen::new(Ownership::from_tags(&tags, &query.cluster), Self { id: name.clone(), name, role, tags })
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let tags = tag_list(job.mark.tags(&self.tags))?;
        aws.iam.create_instance_profile().instance_profile_name(&self.name).set_tags(tags).send().await?;
        Ok(Self { id: self.name.clone(), role: String::new(), ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        if self.role != old.role {
            self.remove_role(aws, &old.role).await?;
            if let Some(role) = given(&self.role) {
                aws.iam.add_role_to_instance_profile().instance_profile_name(&self.name).role_name(role).send().await?;
            }
        }
        if let Some((removed, tags)) = job.retag(&old.tags, &self.tags) {
            if !removed.is_empty() {
                aws.iam
                    .untag_instance_profile()
                    .instance_profile_name(&self.name)
                    .set_tag_keys(Some(removed))
                    .send()
                    .await?;
            }
            aws.iam.tag_instance_profile().instance_profile_name(&self.name).set_tags(tag_list(tags)?).send().await?;
        }
        Ok(())
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        // An earlier try may have taken the role out, and someone may have put another in.
        let now = aws.iam.get_instance_profile().instance_profile_name(&self.name).send().await.or_absent()?;
        for role in now.and_then(|answer| answer.instance_profile).map(|profile| profile.roles).unwrap_or_default() {
            self.remove_role(aws, &role.role_name).await?;
        }
        aws.iam.delete_instance_profile().instance_profile_name(&self.name).send().await.or_gone()
    }

    async fn release(&self, aws: &Aws, cluster: &str) -> Outcome {
        let call = aws.iam.untag_instance_profile().instance_profile_name(&self.name);
        call.set_tag_keys(Some(ownership_keys(&self.tags, cluster))).send().await.or_gone()
    }
}

/// Whether machines run with a profile whose role the manifest does not name.
pub(in crate::cloud::aws) fn passes_unknown_roles(needs: &Needs) -> bool {
    needs.duties.iter().any(|duty| duty.schema.runs_machines && !duty.made.is_empty())
        && needs.duty(InstanceProfile::KIND).is_some_and(|profiles| !profiles.shared.is_empty())
}

/// The roles that may be given to machines.
pub(in crate::cloud::aws) fn passed_roles(needs: &Needs, duty: &Duty, _: &Action) -> Vec<Scope> {
    let to_machines = Scope::default().and("StringLike", "iam:PassedToService", "ec2.amazonaws.com*");
    let unknown = (duty.schema.runs_machines && passes_unknown_roles(needs)).then_some(to_machines);
    // Those of service accounts are assumed with a token, and never passed.
    let roles = needs.duty(Role::KIND).into_iter().flat_map(Duty::own);
    let (federated, others): (Vec<_>, Vec<_>) =
        roles.partition(|role| Role::trust.of(role).to_string().contains("AssumeRoleWithWebIdentity"));
    let names = &texts(others, Role::name.0) - &texts(federated, Role::name.0);
    let named = Scope::on(names.iter().map(|name| needs.arn("iam", &format!("role/{name}"))));
    named.into_iter().chain(unknown).collect()
}

fn dangers(changes: &[Change], is_new: bool) -> Vec<Risk> {
    let swaps =
        changes.iter().filter(|change| change.field == InstanceProfile::role && !is_new && !change.to.is_empty());
    swaps.map(|change| Danger::WiderRights.because(format!("its machines get the role {}", change.to))).collect()
}
