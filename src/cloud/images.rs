//! What the clouds' look-ups of images share.

use crate::resource::Fault;

/// For an image that exists, and that the instances cannot boot. `group` is empty where no instance group asks for it.
pub fn wrong_architecture(image: &str, built_for: &str, wanted: &str, group: &str) -> Fault {
    let problem = format!("the image {image} exists, but has the wrong architecture: it is built for {built_for}");
    if group.is_empty() {
        return Fault::fatal(format!("{problem}, not {wanted}"));
    }
    Fault::fatal(format!(
        "{problem}, and instance group `{group}` runs on {wanted}; change the group's `image` or its `machineType`"
    ))
}
