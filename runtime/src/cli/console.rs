//! `tidegate console`: prints a link that opens the web console, signed in with the CLI's own token.

use clap::Args;

use super::output::{Session, say};
use crate::client::Request;

#[derive(Args)]
pub struct Console {}

impl Console {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let client = &mut session.client;
        // A wrong address, token or tenant is better told here than in the browser.
        client.json(Request::get("whoami", &[])).await?;
        let link = crate::console::link(&client.url, &client.token, client.tenant.as_deref());
        if session.json {
            return Ok(say(serde_json::json!({"url": link}))?);
        }
        eprintln!("This link holds your token. To share a page, copy its address once it has opened.");
        Ok(say(link)?)
    }
}
