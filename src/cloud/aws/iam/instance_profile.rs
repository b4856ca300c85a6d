use super::{tag_list, tags};
use crate::cloud::aws::kind::prelude::*;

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
    const KIND: &'static str = "aws.instance_profile";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            kops_types: &["IAMInstanceProfile", "IAMInstanceProfileRole"],
            read_actions: &["iam:GetInstanceProfile"],
            write_actions: &[
                "iam:CreateInstanceProfile",
                "iam:DeleteInstanceProfile",
                "iam:AddRoleToInstanceProfile",
                "iam:PassRole",
                "iam:RemoveRoleFromInstanceProfile",
                "iam:TagInstanceProfile",
                "iam:UntagInstanceProfile",
            ],
            risks: risks::of_profile,
            ..Self::base("iam", Phase::Iam)
        }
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
