//! Pins of groups that are not IPoIB's. They are joined through umad, with values of their own.

use ibmcast_proto::{GroupAttributes, Mgid, Reply, Request};

use super::group::{Hold, Means, Stage};
use super::join::FIRST_RETRY;
use super::{Context, Interface};
use crate::port::Lane;
use crate::{Action, Cause};

impl Interface {
    /// Asks whether the group exists and whether the port is a member already, and then joins.
    pub(super) fn direct_on_reply(
        &mut self,
        mgid: Mgid,
        request: Request,
        reply: &Reply,
        cx: &mut Context<'_>,
    ) {
        let Some(group) = self.groups.get_mut(&mgid) else {
            return;
        };
        let Some(Hold { means: Means::Direct(state), stage }) = group.hold else {
            return;
        };
        if stage != Stage::Asking(request) {
            return;
        }
        let chosen = group.pin.as_ref().map(|pin| pin.attributes).unwrap_or_default();
        let chosen = chosen.or(self.settings.attributes);
        let pkey = self.link.broadcast.pkey();
        let join = |attributes| Request::Join { mgid, pkey, state, attributes, mlid: None };
        let next = match (request, reply) {
            (Request::Group(_), Reply::Group(record)) => {
                group.found_with = Some(record.attributes);
                let differences = chosen.differences(&record.attributes);
                if !differences.is_empty() {
                    self.report_group(mgid, Cause::PinValuesDiffer(differences), cx);
                }
                Request::Membership(mgid)
            }
            (Request::Group(_) | Request::Membership(_), _) => {
                let existing = group.found_with.take();
                if !matches!(reply, Reply::Group(_)) {
                    // Noted before the join, whose answer may be lost.
                    cx.shared.direct_joins.insert((cx.port.gid, mgid), state);
                    cx.shared.actions.push_back(Action::Save);
                }
                let inherited = self.inherited().unwrap_or(GroupAttributes::IPOIB_DEFAULT);
                join(existing.unwrap_or(chosen.over(inherited)))
            }
            (_, Reply::Group(record)) => return self.on_held(mgid, record.mlid, cx),
            (_, reply) => {
                cx.shared.direct_joins.remove(&(cx.port.gid, mgid));
                cx.shared.actions.push_back(Action::Save);
                if let Reply::Refused(status) = reply {
                    self.set_fault(mgid, Cause::PinRefused(*status), cx);
                }
                self.set_hold(mgid, None, cx);
                self.back_off(mgid, FIRST_RETRY, cx);
                return self.reconcile(mgid, cx);
            }
        };
        cx.port.ask(Lane::Agent, next);
        self.set_hold(
            mgid,
            Some(Hold { means: Means::Direct(state), stage: Stage::Asking(next) }),
            cx,
        );
    }

    /// Whether a pin still needs the group, or its join is still on the way.
    pub(crate) fn needs(&self, mgid: Mgid) -> bool {
        self.groups.get(&mgid).is_some_and(|group| group.pin.is_some() || group.hold.is_some())
    }
}
