use crate::cloud::aws::kind::prelude::*;

fields! {
    /// A managed policy, by its ARN.
    pub struct Policy {
        id: String => output,
    }
}

#[async_trait]
impl Kind for Policy {
    type Cloud = Aws;

    const KIND: &'static str = "aws.iam_policy";

    fn schema() -> Schema {
        Schema { role: KindRole::Lookup, ..Self::base("iam", Phase::Iam) }
    }

    fn permissions() -> Permissions {
        Permissions { reads: vec![action("iam:GetPolicy")], ..Permissions::default() }
    }

    fn terraform() -> Option<Mapping> {
        Some(Mapping::EMPTY)
    }

    async fn list(aws: &Aws, query: &Query) -> Outcome<Vec<Seen<Self>>> {
        let read = async |id: String| {
            // AWS's own policies are not read, so that operators need no right to them.
            let exists =
                id.contains(":aws:policy/") || aws.iam.get_policy().policy_arn(&id).send().await.or_absent()?.is_some();
            Outcome::Ok(exists.then(|| Seen::new(Ownership::Unmarked, Self { id })))
        };
        Ok(try_join_all(Self::wanted(query, "id").into_iter().map(read)).await?.into_iter().flatten().collect())
    }
}
