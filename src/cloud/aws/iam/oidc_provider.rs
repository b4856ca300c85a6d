use super::{tag_list, tags};
use crate::cloud::aws::ec2::new_id;
use crate::cloud::aws::kind::prelude::*;

fields! {
    /// An issuer whose tokens roles can trust. IAM checks its certificate against the public authorities.
    pub struct OidcProvider {
        id: String => output,
        url: String => required key locator replace max(255),
        audiences: Vec<String> => required merged,
        tags: Tags => merged,
        /// Each has its audience as its handle.
        foreign: Vec<Addition> => output,
    }
}

/// That of the root behind S3's certificates. Given none, IAM fetches the issuer's document, which a later phase publishes.
pub const THUMBPRINT: &str = "9e99a48a9960b14926bb7f3b02e22da2b0ab7280";

/// What ends its ARN.
pub fn resource_name(url: &str) -> String {
    format!("oidc-provider/{}", url.trim_start_matches("https://"))
}

async fn read(aws: &Aws, id: &str, url: &str, cluster: &str) -> Outcome<Option<Seen<OidcProvider>>> {
    let answer = aws.iam.get_open_id_connect_provider().open_id_connect_provider_arn(id).send().await.or_absent()?;
    Ok(answer.map(|found| {
        let (audiences, tags) = (found.client_id_list().to_vec(), tags(found.tags()));
        let addition =
            |name: &String| Addition::new(&format!("audience `{name}`"), &**name).in_field("audiences", &**name);
        let foreign = audiences.iter().map(addition).collect();
        Seen::new(
            Ownership::from_tags(&tags, cluster),
            OidcProvider { id: id.into(), url: url.into(), audiences, tags, foreign },
        )
    }))
}

#[async_trait]
impl Kind for OidcProvider {
    type Cloud = Aws;

    const KIND: &'static str = "aws.oidc_provider";

    fn schema() -> Schema {
        Schema { kops_types: &["IAMOIDCProvider"], ..Self::base("iam", Phase::Iam) }
    }

    fn permissions() -> Permissions {
        let permissions = Permissions {
            reads: vec![
                action("iam:ListOpenIDConnectProviders").scoped(Needs::usual_scopes),
                action("iam:GetOpenIDConnectProvider"),
            ],
            writes: vec![
                action("iam:CreateOpenIDConnectProvider"),
                action("iam:DeleteOpenIDConnectProvider"),
                action("iam:AddClientIDToOpenIDConnectProvider").surely(&[Extended(Self::audiences)]),
                action("iam:RemoveClientIDFromOpenIDConnectProvider").surely(&[Loses(Self::audiences), ForeignRemoved]),
                action("iam:TagOpenIDConnectProvider"),
                action("iam:UntagOpenIDConnectProvider"),
            ],
            on_request: true,
            ..Permissions::default()
        };
        permissions.scoped_in("iam", on_providers)
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "aws_iam_openid_connect_provider",
            attributes: &[("arn", Self::id)],
            resources: |provider| {
                let thumbprints = vec![Value::from(THUMBPRINT)];
                let block = provider
                    .resource(&[("url", Self::url), ("client_id_list", Self::audiences)])
                    .set("thumbprint_list", thumbprints);
                vec![block.set("tags", provider.tags())]
            },
            lookup: Some(|provider, source| terraform::find(provider, source, "arn", &[("url", Self::url)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let urls = Self::wanted(query, "url");
        if urls.is_empty() {
            return Ok(Vec::new());
        }
        let all = aws.iam.list_open_id_connect_providers().send().await?;
        let reads = urls.iter().filter_map(|url| {
            let mut arns = all.open_id_connect_provider_list().iter().filter_map(|provider| provider.arn());
            Some(read(aws, arns.find(|arn| arn.ends_with(&format!(":{}", resource_name(url))))?, url, &query.cluster))
        });
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    async fn create(&self, aws: &Aws, job: &Job<'_>) -> Outcome<Self> {
        let call = aws.iam.create_open_id_connect_provider().url(&self.url).thumbprint_list(THUMBPRINT);
        let call = call.set_client_id_list(Some(self.audiences.clone()));
        let made = call.set_tags(tag_list(job.mark.tags(&self.tags))?).send().await?;
        Ok(Self { id: new_id(made.open_id_connect_provider_arn())?, ..self.clone() })
    }

    async fn update(&self, aws: &Aws, old: &Self, job: &Job<'_>) -> Outcome {
        let (iam, arn, (removed, added)) = (&aws.iam, &old.id, changes(&old.audiences, &self.audiences));
        for audience in added {
            let call = iam.add_client_id_to_open_id_connect_provider().open_id_connect_provider_arn(arn);
            call.client_id(audience).send().await?;
        }
        for audience in removed {
            let call = iam.remove_client_id_from_open_id_connect_provider().open_id_connect_provider_arn(arn);
            call.client_id(audience).send().await?;
        }
        if let Some((removed, tags)) = job.retag(&old.tags, &self.tags) {
            if !removed.is_empty() {
                let call = iam.untag_open_id_connect_provider().open_id_connect_provider_arn(arn);
                call.set_tag_keys(Some(removed)).send().await?;
            }
            let call = iam.tag_open_id_connect_provider().open_id_connect_provider_arn(arn);
            call.set_tags(tag_list(tags)?).send().await?;
        }
        Ok(())
    }

    async fn remove_foreign(&self, aws: &Aws, addition: &Addition) -> Outcome {
        let call = aws.iam.remove_client_id_from_open_id_connect_provider().open_id_connect_provider_arn(&self.id);
        call.client_id(addition.handle.to_string()).send().await.or_gone()
    }

    async fn delete(&self, aws: &Aws, _: &Ownership) -> Outcome {
        aws.iam.delete_open_id_connect_provider().open_id_connect_provider_arn(&self.id).send().await.or_gone()
    }
}

fn on_providers(needs: &Needs, duty: &Duty, _: &Action) -> Vec<Scope> {
    let urls = duty.own_texts(OidcProvider::url);
    Vec::from_iter(Scope::on(urls.iter().map(|url| needs.arn("iam", &resource_name(url)))))
}
