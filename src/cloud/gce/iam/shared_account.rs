use crate::cloud::gce::kind::prelude::*;

fields! {
    /// A service account that someone else owns.
    pub struct SharedAccount {
        /// Its email address.
        id: String => output,
        /// The same, or `default` for that of Compute Engine.
        name: String => required key refers(&["gce.service_account"]),
    }
}

#[async_trait]
impl Kind for SharedAccount {
    type Cloud = Gce;

    const KIND: &'static str = "gce.shared_account";

    fn schema() -> Schema {
        Schema {
            role: Role::Lookup,
            read_actions: &["iam.serviceAccounts.get", "resourcemanager.projects.get"],
            ..Self::base("iam", Phase::Iam)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut found = Vec::new();
        for name in query.texts(Self::KIND, "name") {
            let id = match name.as_str() {
                "default" => {
                    let project = gce.send(Api::Projects.get(format!("projects/{}", gce.project))).await?;
                    format!("{}-compute@developer.gserviceaccount.com", project["projectNumber"].text())
                }
                email => email.to_owned(),
            };
            // Asked of any project, a missing account is reported as a denial.
            let home = id.split_once('@').and_then(|(_, host)| host.strip_suffix(".iam.gserviceaccount.com"));
            let call = Api::Iam.get(format!("projects/{}/serviceAccounts/{id}", home.unwrap_or(&gce.project)));
            found.extend(gce.send(call).await.or_absent()?.map(|_| Seen::new(Ownership::Unmarked, Self { id, name })));
        }
        Ok(found)
    }
}
