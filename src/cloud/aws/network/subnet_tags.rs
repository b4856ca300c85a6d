use crate::cloud::aws::ec2;
use crate::cloud::aws::kind::prelude::*;
use crate::resource::{Mark, Record, SHARING_PREFIX, cluster_tag, sharing_tag};

const FIELD: &str = "discovery";

fields! {
    /// The tags by which Kubernetes finds a subnet that someone else owns.
    pub struct SubnetTags {
        id: String => output,
        subnet: String => required key replace refers(&["aws.subnet"]),
        discovery: Tags => merged,
    }
}

/// Whether the cluster made the subnet before its manifest named it by id. Kubernetes finds it by `owned` as well as by
/// `shared`, and that value must stay, since a delete needs it to release the subnet.
fn is_own(tags: &Tags, cluster: &str) -> bool {
    tags.contains_key(&cluster_tag(cluster)) && Ownership::from_tags(tags, cluster).mark().is_some()
}

async fn current(aws: &Aws, subnet: &str) -> Outcome<Tags> {
    let answer = aws.ec2.describe_subnets().subnet_ids(subnet).send().await?;
    Ok(answer.subnets().iter().flat_map(|subnet| ec2::tags(subnet.tags())).collect())
}

/// Whether any cluster's claim says that prov added the tag, rather than the subnet's owner.
fn added_by_prov(tags: &Tags, key: &str) -> bool {
    let mut claims = tags.iter().filter(|(name, _)| name.starts_with(SHARING_PREFIX));
    claims.any(|(_, claim)| Record::of_claim(claim).contains(FIELD, key))
}

/// Removes the cluster's tags, but leaves a role tag while another cluster uses the subnet.
async fn withdraw(aws: &Aws, subnet: &str, tags: &Tags, mark: &Mark, keep: &Tags) -> Outcome {
    let own = cluster_tag(&mark.cluster);
    let is_in_use = tags.keys().any(|key| key.starts_with(&cluster_tag("")) && *key != own);
    let goes =
        |key: &&String| mark.record.contains(FIELD, key) && !keep.contains_key(*key) && (**key == own || !is_in_use);
    ec2::remove_tags(aws, subnet, tags.keys().filter(goes).cloned().collect()).await
}

#[async_trait]
impl Kind for SubnetTags {
    type Cloud = Aws;

    const KIND: &'static str = "aws.subnet_tags";

    fn schema() -> Schema {
        Schema { marking: Marking::Entries, parent: Some("subnet"), ..Self::base("ec2", Phase::Network) }
    }

    fn permissions() -> Permissions {
        Permissions {
            reads: vec![action("ec2:DescribeVpcs"), action("ec2:DescribeSubnets")],
            writes: vec![
                action("ec2:CreateTags").surely(&[Written]).scoped(on_shared_subnets),
                action("ec2:DeleteTags").maybe(&[Loses(Self::discovery)]).surely(&[Deleted]).scoped(on_shared_subnets),
            ],
            ..Permissions::default()
        }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping { resources, ..Mapping::EMPTY })
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let subnets = super::subnets(aws, query).await?;
        let seen = subnets.iter().map(|subnet| {
            let id = text(subnet.subnet_id());
            let mut discovery = ec2::tags(subnet.tags());
            if is_own(&discovery, &query.cluster) {
                discovery.insert(cluster_tag(&query.cluster), "shared".into());
            }
            let ownership =
                Ownership::from_claim(discovery.get(&sharing_tag(&query.cluster)).map(String::as_str), &query.cluster);
            Seen::new(ownership, Self { id: id.clone(), subnet: id, discovery })
        });
        Ok(seen.collect())
    }

    async fn create(&self, aws: &Aws, _: &Job<'_>) -> Outcome<Self> {
        Ok(Self { id: self.subnet.clone(), subnet: self.subnet.clone(), discovery: current(aws, &self.subnet).await? })
    }

    async fn update(&self, aws: &Aws, _: &Self, job: &Job<'_>) -> Outcome {
        let (tags, key) = (current(aws, &self.subnet).await?, sharing_tag(&job.mark.cluster));
        if let Some(old) = Ownership::from_claim(tags.get(&key).map(String::as_str), &job.mark.cluster).mark() {
            withdraw(aws, &self.subnet, &tags, old, &self.discovery).await?;
        }
        // A tag that the subnet's owner set is not recorded, so that a delete leaves it.
        let mut record = Record::default();
        self.discovery
            .keys()
            .filter(|key| !tags.contains_key(*key) || added_by_prov(&tags, key))
            .for_each(|key| record.insert(FIELD, key));
        let claim = Mark { record, ..job.mark.clone() }.claim();
        let mut written = self.discovery.clone();
        if is_own(&tags, &job.mark.cluster) {
            written.remove(&cluster_tag(&job.mark.cluster));
        }
        written.insert(key, claim);
        ec2::set_tags(aws, &self.subnet, written).await
    }

    async fn restore(&self, aws: &Aws, _: &Self, job: &Job<'_>) -> Outcome {
        self.delete(aws, &Ownership::Marked(job.mark.clone())).await
    }

    async fn delete(&self, aws: &Aws, ownership: &Ownership) -> Outcome {
        let (Some(mark), Some(tags)) = (ownership.mark(), current(aws, &self.subnet).await.or_absent()?) else {
            return Ok(());
        };
        withdraw(aws, &self.subnet, &tags, mark, &Tags::new()).await?;
        ec2::remove_tags(aws, &self.subnet, vec![sharing_tag(&mark.cluster)]).await
    }
}

fn resources(tags: &Subject<'_>) -> Vec<Block> {
    let tag = |(key, value): (String, String)| {
        let mut block = tags
            .companion("aws_ec2_tag", &key)
            .copy(&tags.spec, &[("resource_id", SubnetTags::subnet)])
            .set("key", key);
        // It is required, even when empty.
        block.attributes.push(("value".into(), value.into()));
        block
    };
    tags.texts(SubnetTags::discovery).into_iter().map(tag).collect()
}

/// The discovery tags of shared subnets, and never the tag that would make one look owned.
fn on_shared_subnets(needs: &Needs, duty: &Duty, _: &Action) -> Vec<Scope> {
    let subnets = places::SUBNET.shared_ids(duty);
    let Some(scope) = Scope::on(subnets.iter().map(|id| needs.anywhere("subnet", id))) else { return Vec::new() };
    let keys = vec![needs.owner_tag(), "kubernetes.io/role/*".into(), "prov/*".into()];
    let scope = scope.and("ForAllValues:StringLike", "aws:TagKeys", keys).and("Null", "aws:TagKeys", "false");
    vec![scope.and("StringNotEquals", &format!("aws:RequestTag/{}", needs.owner_tag()), "owned")]
}
