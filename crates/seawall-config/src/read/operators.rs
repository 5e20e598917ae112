//! Reads the `operators` section.

use secrecy::ExposeSecret;

use super::named;
use crate::field::Field;
use crate::{ADMIN, Operator, SHORTEST_TOKEN};

pub(super) fn section(section: Option<Field<'_>>) -> Vec<Operator> {
    let mut operators = Vec::<Operator>::new();
    for entry in named(section) {
        if [ADMIN, "seawall"].contains(&entry.key) {
            entry.complain_of_key(
                format!("`{}` is a name that Seawall uses itself", entry.key),
                "use a person's or a team's name",
            );
        }
        let Some(operator) = operator(entry) else { continue };
        if operators.iter().any(|other| other.token.expose_secret() == operator.token.expose_secret()) {
            entry.complain_of_key(
                format!("`{}` has another operator's token", entry.key),
                "give each operator their own",
            );
        }
        operators.push(operator);
    }
    operators
}

fn operator(entry: Field<'_>) -> Option<Operator> {
    entry.table(|table| {
        let may_act =
            table.get("role").map_or(Some(false), |role| role.one_of(&[("read-only", false), ("acting", true)]));
        let field = table.require("token", "\"${ONCALL_TOKEN}\"")?;
        let token = field.text("the operator's secret token")?;
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return field.complain(
                "this token is short, or holds a space or an unusual character",
                "use 16 or more printable ASCII characters, as from `openssl rand -hex 16`",
            );
        }
        Some(Operator { name: entry.key.to_owned(), token: token.into(), may_act: may_act? })
    })
}
