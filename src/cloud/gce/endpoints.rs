//! Where Google's APIs are, by the variables that gcloud and Google's libraries read.

use super::client::Api;

/// Each service's name, and the path of its API.
const SERVICES: [(Api, &str, &str); 7] = [
    (Api::Compute, "compute", "compute/v1"),
    (Api::Dns, "dns", "dns/v1"),
    (Api::Iam, "iam", "v1"),
    (Api::Kms, "cloudkms", "v1"),
    (Api::Projects, "cloudresourcemanager", "v1"),
    (Api::Storage, "storage", "storage/v1"),
    (Api::Upload, "storage", "storage/v1"),
];

pub struct Endpoints {
    roots: Vec<(Api, String)>,
    has_storage_emulator: bool,
}

impl Endpoints {
    /// gcloud's overrides are taken with or without the API's own path at their end.
    pub fn from_settings(setting: impl Fn(&str) -> Option<String>) -> Self {
        let setting = |name: &str| setting(name).filter(|value| !value.is_empty());
        let emulator = setting("STORAGE_EMULATOR_HOST")
            .map(|host| if host.contains("://") { host } else { format!("http://{host}") });
        let roots = SERVICES.map(|(api, service, path)| {
            let given = || setting(&format!("CLOUDSDK_API_ENDPOINT_OVERRIDES_{}", service.to_uppercase()));
            let root = emulator.clone().filter(|_| service == "storage").or_else(given);
            let root = root.unwrap_or(format!("https://{service}.googleapis.com"));
            let host = root.trim_end_matches('/').trim_end_matches(&format!("/{path}"));
            (api, format!("{host}/{}{path}", if api == Api::Upload { "upload/" } else { "" }))
        });
        Self { roots: roots.into(), has_storage_emulator: emulator.is_some() }
    }

    pub(super) fn root(&self, api: Api) -> &str {
        self.roots.iter().find(|(known, _)| *known == api).map_or("", |(_, root)| root)
    }

    pub(super) fn is_emulated(&self, api: Api) -> bool {
        self.has_storage_emulator && matches!(api, Api::Storage | Api::Upload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_may_end_in_the_path_of_its_api() {
        let usual = Endpoints::from_settings(|_| None);
        assert_eq!(usual.root(Api::Upload), "https://storage.googleapis.com/upload/storage/v1");
        for given in ["https://private.example", "https://private.example/compute/v1/"] {
            let endpoints = Endpoints::from_settings(|name| name.ends_with("_COMPUTE").then(|| given.to_owned()));
            assert_eq!(endpoints.root(Api::Compute), "https://private.example/compute/v1");
            assert_eq!(endpoints.root(Api::Iam), "https://iam.googleapis.com/v1");
        }
    }
}
