use super::policy::{Holder, Policy, member};
use crate::cloud::gce::foreign::{self, bindings};
use crate::cloud::gce::kind::check_name;
use crate::cloud::gce::kind::prelude::*;
use crate::resource::compare::Change;
use crate::resource::{Danger, Risk};

pub const USER_ROLE: &str = "roles/iam.serviceAccountUser";

fields! {
    /// A binding can hold no mark, so the account's own mark notes those that prov made, and they go with it.
    pub struct ServiceAccount {
        /// Its email address.
        id: String => output,
        name: String => required key replace max(30),
        display_name: String => max(100),
        /// Its roles in the project.
        roles: Vec<String> => merged,
        /// The members that may act as it, such as `serviceAccount:EMAIL`.
        users: Vec<String> => merged,
        disabled: bool => watched,
        foreign: Vec<Addition> => output,
    }
}

fn read(account: &Json) -> ServiceAccount {
    let id = account["email"].text();
    let name = id.split('@').next().unwrap_or_default().to_owned();
    ServiceAccount {
        id,
        name,
        display_name: account["displayName"].text(),
        disabled: account["disabled"] == true,
        ..ServiceAccount::default()
    }
}

/// On a project, each lets its holder change who may do what, or act as another service account.
const ESCALATING_ROLES: [&str; 9] = [
    "roles/editor",
    "roles/iam.roleAdmin",
    "roles/iam.securityAdmin",
    "roles/iam.serviceAccountAdmin",
    "roles/iam.serviceAccountKeyAdmin",
    "roles/iam.serviceAccountTokenCreator",
    "roles/iam.serviceAccountUser",
    "roles/owner",
    "roles/resourcemanager.projectIamAdmin",
];

fn risks(changes: &[Change], _: bool) -> Vec<Risk> {
    let added = changes.iter().flat_map(|change| {
        let new = change.to.items().iter().filter(|item| !change.from.items().contains(item));
        new.map(|item| if change.field == "roles" { format!("gets {item}") } else { format!("{item} may act as it") })
    });
    let roles = changes.iter().filter(|change| change.field == "roles");
    let new_roles =
        roles.flat_map(|change| change.to.items().iter().filter(|role| !change.from.items().contains(role)));
    let escalating = new_roles.filter(|role| ESCALATING_ROLES.contains(&role.as_str().unwrap_or_default()));
    let escalating =
        escalating.map(|role| Danger::Escalation.because(format!("gets {role}: a way to escalate its privileges")));
    added.map(|detail| Danger::WiderRights.because(detail)).chain(escalating).collect()
}

/// Each entry of either list, with whether it is to be there.
fn transitions<'a>(old: &'a [String], new: &'a [String]) -> impl Iterator<Item = (&'a String, bool)> {
    old.iter().chain(new).map(|entry| (entry, new.contains(entry)))
}

impl ServiceAccount {
    fn address(&self, gce: &Gce) -> String {
        format!("projects/{}/serviceAccounts/{}", gce.project, self.id)
    }
}

#[async_trait]
impl Kind for ServiceAccount {
    type Cloud = Gce;

    const KIND: &'static str = "gce.service_account";

    fn schema() -> Schema {
        Schema {
            can_release: true,
            check: check_name,
            risks,
            kops_types: &["ServiceAccount", "ProjectIAMBinding"],
            read_actions: &[
                "iam.serviceAccounts.list",
                "iam.serviceAccounts.getIamPolicy",
                "resourcemanager.projects.getIamPolicy",
            ],
            write_actions: &[
                "iam.serviceAccounts.create",
                "iam.serviceAccounts.update",
                "iam.serviceAccounts.enable",
                "iam.serviceAccounts.setIamPolicy",
                "iam.serviceAccounts.delete",
                "resourcemanager.projects.setIamPolicy",
            ],
            ..Self::base("iam", Phase::Iam)
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping {
            type_name: "google_service_account",
            attributes: &[("email", Self::id)],
            resources,
            lookup: Some(|account, source| source.copy(&account.spec, &[("account_id", Self::name)])),
            ..Mapping::EMPTY
        })
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let call = Api::Iam.get(format!("projects/{}/serviceAccounts", gce.project)).with("pageSize", 100);
        let (mut accounts, names) =
            (seen(&gce.pages(call, "accounts").await?, query, read), query.texts(Self::KIND, "name"));
        accounts.retain(|seen| seen.ownership.concerns_cluster() || names.contains(&seen.resource.name));
        if accounts.is_empty() {
            return Ok(accounts);
        }
        let project = Policy::read(gce, Holder::Project).await?;
        for Seen { resource: account, .. } in &mut accounts {
            let (own, name) = (Policy::read(gce, Holder::Account(&account.address(gce))).await?, member(&account.id));
            account.roles = project.grants().filter(|(_, member)| *member == name).map(|(role, _)| role).collect();
            account.users = own.grants().filter(|(role, _)| role == USER_ROLE).map(|(_, member)| member).collect();
            account.foreign = bindings::of_account(&project, &own, &account.address(gce), &name);
        }
        Ok(accounts)
    }

    async fn create(&self, gce: &Gce, job: &Job<'_>) -> Outcome<Self> {
        let account = json!({"displayName": self.display_name, "description": job.description()});
        let body = json!({"accountId": self.name, "serviceAccount": account});
        Ok(read(&gce.send(Api::Iam.post(format!("projects/{}/serviceAccounts", gce.project), body)).await?))
    }

    /// The mark holds the record of what prov added, so it is written last.
    async fn update(&self, gce: &Gce, old: &Self, job: &Job<'_>) -> Outcome {
        let (address, name) = (old.address(gce), member(&old.id));
        if old.disabled {
            gce.send(Api::Iam.post(format!("{address}:enable"), json!({}))).await?;
        }
        if self.roles != old.roles {
            let change = |policy: &mut Policy| {
                transitions(&old.roles, &self.roles).for_each(|(role, on)| policy.set(role, &name, on))
            };
            Policy::edit(gce, Holder::Project, change).await?;
        }
        if self.users != old.users {
            let change = |policy: &mut Policy| {
                transitions(&old.users, &self.users).for_each(|(user, on)| policy.set(USER_ROLE, user, on))
            };
            Policy::edit(gce, Holder::Account(&address), change).await?;
        }
        if job.remark || self.display_name != old.display_name {
            let account = json!({"displayName": self.display_name, "description": job.description()});
            let body = json!({"serviceAccount": account, "updateMask": "displayName,description"});
            gce.send(Api::Iam.patch(address, body)).await?;
        }
        Ok(())
    }

    /// Google would keep its bindings, under another name.
    async fn delete(&self, gce: &Gce, _: &Ownership) -> Outcome {
        let name = member(&self.id);
        Policy::edit(gce, Holder::Project, |policy| self.roles.iter().for_each(|role| policy.set(role, &name, false)))
            .await?;
        gce.send(Api::Iam.delete(self.address(gce))).await.or_gone()
    }

    async fn release(&self, gce: &Gce, _cluster: &str) -> Outcome {
        let body = json!({"serviceAccount": {"description": ""}, "updateMask": "description"});
        gce.send(Api::Iam.patch(self.address(gce), body)).await.or_gone()
    }

    async fn remove_foreign(&self, gce: &Gce, addition: &Addition) -> Outcome {
        foreign::remove(gce, addition).await
    }
}

fn resources(account: &Subject<'_>) -> Vec<Block> {
    let roles = account.get(ServiceAccount::roles).items().iter().map(|role| {
        let binding =
            account.companion("google_project_iam_member", &account.label(role)).set("project", account.own("project"));
        binding.set("role", role).set("member", account.own("member"))
    });
    let users = account.get(ServiceAccount::users).items().iter().enumerate().map(|(position, user)| {
        let binding = account.companion("google_service_account_iam_member", &format!("user-{position}"));
        binding.set("service_account_id", account.own("name")).set("role", USER_ROLE).set("member", user)
    });
    [terraform::described(
        account,
        &[("account_id", ServiceAccount::name), ("display_name", ServiceAccount::display_name)],
    )]
    .into_iter()
    .chain(roles)
    .chain(users)
    .collect()
}
