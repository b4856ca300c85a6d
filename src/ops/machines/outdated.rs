//! Names the settings in which an out-of-date machine differs, where the cloud knows only that its user data does.

use std::collections::BTreeMap;

use crate::cloud::Connection;
use crate::describe::{Sensitive, SettingChange, Settings, boot, user_data};
use crate::names::listing;
use crate::resource::Owner;
use crate::roll::{Pool, USER_DATA};

/// How many settings a machine's reason names.
const NAMED: usize = 12;
/// For when they cannot be read. That is no reason to stop a roll.
const UNNAMED: &str = "boot configuration";

pub(super) async fn name_settings(cloud: &dyn Connection, owner: Owner, pools: &mut [Pool]) {
    let fleet = cloud.fleet(owner);
    for pool in pools {
        if !pool.machines.iter().any(|machine| machine.differences.iter().any(|name| name == USER_DATA)) {
            continue;
        }
        let launched = fleet.user_data(pool).await.unwrap_or_default();
        let wanted = settings(cloud, &launched.current).await;
        // The machines of a group mostly share one configuration.
        let mut reasons = BTreeMap::<&str, Option<String>>::new();
        for machine in &mut pool.machines {
            let Some(difference) = machine.differences.iter_mut().find(|name| *name == USER_DATA) else { continue };
            let own = launched.by_machine.get(&machine.id).map_or("", String::as_str);
            if !reasons.contains_key(own) && launched.by_machine.contains_key(&machine.id) {
                let changes =
                    settings(cloud, own).await.zip(wanted.as_ref()).map(|(own, wanted)| wanted.changes_from(&own));
                let names: Vec<String> = changes.iter().flatten().map(SettingChange::name).collect();
                reasons.insert(own, (!names.is_empty()).then(|| listing(names, NAMED).replace(char::is_control, " ")));
            }
            *difference = reasons.get(own).cloned().flatten().unwrap_or_else(|| UNNAMED.to_owned());
        }
    }
}

/// Only their names are used, so no file needs to be hidden.
async fn settings(cloud: &dyn Connection, text: &str) -> Option<Settings> {
    let user_data::UserData { mut settings, cloud_config } = user_data::read(text);
    if let Some(location) = cloud_config {
        let text = cloud.read_file(&location.bucket, &location.key).await.ok()??;
        settings.append(boot::settings(&text, &Sensitive::default())?);
    }
    Some(settings)
}
