use crate::cloud::gce::kind::prelude::*;

fields! {
    /// An image or a family of them. A family stays one in the template, so its new images outdate no machine.
    pub struct Image {
        id: String => output,
        /// `NAME`, `PROJECT/NAME` or `PROJECT/family/NAME`.
        name: String => required key,
        /// `X86_64` or `ARM64`. An image that does not say fits both.
        architecture: String => key,
    }
}

#[async_trait]
impl Kind for Image {
    type Cloud = Gce;

    const KIND: &'static str = "gce.image";

    fn schema() -> Schema {
        Schema {
            role: Role::Lookup,
            read_actions: &["compute.images.get", "compute.images.getFromFamily"],
            ..Self::base("compute", Phase::Cluster)
        }
    }

    fn terraform() -> Option<Mapping> {
        None
    }

    async fn list(gce: &Gce, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let mut found: Vec<Seen<Self>> = Vec::new();
        for task in Self::tasks(query) {
            let (project, name) = task.name.split_once('/').unwrap_or((&gce.project, &task.name));
            let image = Self { id: format!("projects/{project}/global/images/{name}"), ..task.clone() };
            if found.iter().any(|known| known.resource == image) {
                continue;
            }
            let Some(answer) = gce.fetch(&image.id).await.or_absent()? else { continue };
            // Such an image is still listed, but no disk can be made from it.
            if ["OBSOLETE", "DELETED"].contains(&&*answer["deprecated"]["state"].text()) {
                continue;
            }
            // One for another architecture matches no task, and lets the plan say why.
            let built_for = answer["architecture"].text();
            let fits_any = ["", "ARCHITECTURE_UNSPECIFIED"].contains(&built_for.as_str());
            let image = if fits_any { image } else { Self { architecture: built_for, ..image } };
            if found.iter().all(|known| known.resource != image) {
                found.push(Seen::new(Ownership::Unmarked, image));
            }
        }
        Ok(found)
    }
}
