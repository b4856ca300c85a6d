//! Which machines a roll replaces.

use super::listing::{row, table};
use crate::ops::machines::Survey;
use crate::roll::Target;
use crate::value::Value;

pub fn tables(survey: &Survey) -> String {
    let mut groups = vec![row(&["NAME", "ROLE", "STATUS", "NEEDUPDATE", "READY", "TARGET"])];
    let mut machines = vec![row(&["MACHINE", "GROUP", "WHY"])];
    for target @ Target { spec, pool, doomed } in &survey.targets {
        let status = match () {
            _ if target.count() == 0 => "Ready",
            _ if target.is_left_to_the_user() => "LeftToYou",
            _ => "NeedsUpdate",
        };
        let counts = [target.count(), pool.living().count() - doomed.len(), pool.size].map(|count| count.to_string());
        groups.push([row(&[&spec.name, &Value::of(&spec.role).to_string(), status]), counts.to_vec()].concat());
        machines.extend(doomed.iter().map(|(id, why)| row(&[id, &spec.name, why])));
        machines.extend(pool.stale_spares.iter().map(|id| row(&[id, &spec.name, "an old machine in the warm pool"])));
    }
    let mut shown: String =
        [groups, machines].iter().filter(|rows| rows.len() > 1).map(|rows| table(rows) + "\n").collect();
    for target in &survey.left_to_karpenter {
        shown += &format!(
            "`{}` is not rolled: Karpenter itself replaces its outdated instances, now {} of {}.\n",
            target.spec.name,
            target.count(),
            target.pool.size
        );
    }
    shown
}
