//! An open book, and who is acting on it.

use std::io::{self, Write};

use oncebook::{
    Actor, Book, Call, Code, Command, Config, Error, GetProposal, Page, Proposal, ProposalState,
    Propose, Query,
};
use serde::Serialize;

use crate::failure::{Outcome, Status, invalid};
use crate::options::{Global, Once};
use crate::output::{note_more, record, table, warn};

pub struct Session<'a> {
    pub global: &'a Global,
    pub book: Book,
    pub actor: Actor,
}

impl Global {
    /// Opens the book, and gives it the config's rules that it has never had.
    pub fn session(&self) -> Outcome<Session<'_>> {
        let (config, session) = (self.config()?, self.session_without_config()?);
        config.map(|config| self.adopt(&session.book, &session.actor, &config)).transpose()?;
        Ok(session)
    }

    pub fn session_without_config(&self) -> Outcome<Session<'_>> {
        let book = Book::open(&self.location()?)?;
        let actor = match std::env::var("ONCEBOOK_TOKEN").ok().filter(|secret| !secret.is_empty()) {
            Some(secret) => book.authenticate(&secret)?.ok_or_else(|| {
                Code::Unauthorized.because("the token in ONCEBOOK_TOKEN is unknown, or has ended")
            })?,
            None => self.claimed_actor()?,
        };
        if self.actor.as_ref().is_some_and(|claimed| claimed != actor.name()) {
            return Err(invalid(
                "--as names someone other than the holder of ONCEBOOK_TOKEN; leave one of them out",
            ));
        }
        Ok(Session { global: self, book, actor })
    }

    pub fn adopt(&self, book: &Book, actor: &Actor, config: &Config) -> Outcome<()> {
        let adopt = if self.is_dry_run { Book::adopt_as_draft } else { Book::adopt };
        if !adopt(book, actor, config)?.is_empty() {
            warn(
                "note: the config differs from the book's rules, which hold; see `oncebook rules show` and `oncebook rules apply`",
            );
        }
        Ok(())
    }
}

impl Session<'_> {
    pub fn execute<C: Command>(&self, once: &Once, command: &C) -> oncebook::Result<C::Reply> {
        if once.dry_run {
            warn("note: this is a dry run, and nothing is kept");
        }
        self.book.execute(
            Call { actor: &self.actor, key: once.key.as_deref(), dry_run: once.dry_run },
            command,
        )
    }

    /// Runs a command, and shows its reply.
    pub fn run<C: Command>(&self, once: &Once, command: &C) -> Outcome {
        self.show(&self.execute(once, command)?)
    }

    /// Like [`Session::run`], but what needs a second person becomes a proposal.
    pub fn run_or_propose<C: Command + Into<Propose>>(&self, once: &Once, command: C) -> Outcome {
        self.show_or_propose(self.execute(once, &command), once, command)
    }

    pub fn show_or_propose(
        &self,
        done: oncebook::Result<impl Serialize>,
        once: &Once,
        command: impl Into<Propose>,
    ) -> Outcome {
        match done {
            Err(error) if needs_approval(&error) => {
                let mut proposal = self.execute(once, &command.into())?;
                if !once.dry_run {
                    // A retry gets the proposal as it was first made.
                    proposal = self.query(&GetProposal { id: proposal.id })?;
                }
                self.global.show(&proposal, |out| say_proposed(out, &proposal))?;
                Ok(Status::NeedsPerson)
            }
            done => self.show(&done?),
        }
    }

    pub fn show(&self, reply: &impl Serialize) -> Outcome {
        self.global.show(reply, |out| record(out, reply))?;
        Ok(Status::Clean)
    }

    pub fn query<Q: Query>(&self, query: &Q) -> Outcome<Q::Reply> {
        Ok(self.book.query(&self.actor, query)?)
    }

    /// Writes a stored file to standard output.
    pub fn write_bytes(&self, query: &impl Query<Reply = Vec<u8>>) -> Outcome {
        if self.global.json {
            return Err(invalid("a file is not one JSON value; leave out --json"));
        }
        let content = self.query(query)?;
        self.global.show(&(), |out| out.write_all(&content))?;
        Ok(Status::Clean)
    }

    /// Shows a page, as a table of these fields for people.
    pub fn list<T: Serialize>(
        &self,
        query: &impl Query<Reply = Page<T>>,
        fields: &[&str],
    ) -> Outcome {
        let page = self.query(query)?;
        self.global.show(&page, |out| table(out, fields, &page.items))?;
        note_more(page.next.as_deref());
        Ok(Status::Clean)
    }
}

pub fn needs_approval(error: &Error) -> bool {
    matches!(error, Error::Refused(refusal) if refusal.code == Code::ApprovalRequired)
}

pub fn say_proposed(out: &mut dyn Write, Proposal { id, state, .. }: &Proposal) -> io::Result<()> {
    if *state != ProposalState::Pending {
        return writeln!(out, "This key was proposed as {id}, which is {state}");
    }
    writeln!(
        out,
        "Proposed as {id}\nNothing is done until someone else runs: oncebook proposal approve {id}"
    )
}
