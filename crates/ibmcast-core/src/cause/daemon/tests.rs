use super::*;

#[test]
fn too_many_groups_names_the_true_sender_and_limit() {
    let text = |sender, limit| Cause::TooManyGroups(sender, limit).explain(None).text;
    assert!(
        text(Uid::SOLICITATIONS, FlowLimit::Undecided).starts_with("neighbour discovery sends")
    );
    let aliases = text(Uid(1000), FlowLimit::PerGroup);
    assert!(
        aliases.contains("uid 1000") && aliases.contains("one MGID") && !aliases.contains("SA")
    );
}
