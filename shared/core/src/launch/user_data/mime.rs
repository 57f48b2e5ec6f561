//! MIME multipart documents, as cloud-init and nodeadm read them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use mail_parser::{MessageParser, MimeHeaders};

use super::UserDataError;
use crate::launch::digest;

pub(crate) const SHELL_SCRIPT: &str = "text/x-shellscript";

/// How cloud-init tells what a text is.
const FIRST_LINES: [(&str, &str); 3] =
    [("#!", SHELL_SCRIPT), ("#cloud-config", "text/cloud-config"), ("#cloud-boothook", "text/cloud-boothook")];

/// One part: its headers, an empty line and its body.
pub struct Part(String);

impl Part {
    pub(crate) fn verbatim(content_type: &str, body: &str) -> Self {
        Self(format!("Content-Type: {content_type}\n\n{body}"))
    }

    /// A part for cloud-init.
    pub fn new(content_type: &str, body: &str) -> Self {
        if body.is_ascii() {
            return Self::verbatim(content_type, body);
        }
        // cloud-init garbles other characters unless they are encoded.
        let headers = format!("Content-Type: {content_type}; charset=\"utf-8\"\nContent-Transfer-Encoding: base64");
        Self(format!("{headers}\n\n{}", BASE64_STANDARD.encode(body)))
    }

    /// The decoded body, if the part has this type.
    pub(crate) fn body_if(&self, content_type: &str) -> Option<Vec<u8>> {
        let message = MessageParser::default().parse(&self.0)?;
        let (kind, subtype) = content_type.split_once('/')?;
        let part = message.parts.first().filter(|part| part.is_content_type(kind, subtype))?;
        Some(part.contents().to_vec())
    }

    /// Go's parser, which nodeadm uses, is stricter than cloud-init's.
    pub(crate) fn check_headers(&self) -> Result<(), UserDataError> {
        let headers = self.0.lines().take_while(|line| !line.is_empty()).join("\n");
        for line in headers.replace("\n ", " ").replace("\n\t", " ").lines() {
            let header = line.split_once(':').filter(|(name, _)| !name.contains(['#', '/', '"']));
            let (name, value) = header.ok_or(UserDataError::Mime("a part lacks the empty line after its headers"))?;
            let unquoted = value.split('"').step_by(2).join("_");
            let mut parameters = unquoted.trim_end_matches([';', ' ']).split(';').skip(1);
            if name.eq_ignore_ascii_case("Content-Type")
                && parameters.any(|it| it.split_once('=').is_none_or(|it| it.1.trim().is_empty()))
            {
                return Err(UserDataError::Mime("a parameter of a part's Content-Type has no value"));
            }
        }
        Ok(())
    }
}

/// The user's text as parts. What does not declare its type is a script.
pub(crate) fn cloud_init_parts(own: &str) -> Result<Vec<Part>, UserDataError> {
    match own.trim_start() {
        "" => Ok(Vec::new()),
        text if is_document(text) => split(text),
        text => Ok(vec![Part::new(type_by_first_line(text).unwrap_or(SHELL_SCRIPT), text)]),
    }
}

pub(crate) fn declares_its_type(own: &str) -> bool {
    let text = own.trim_start();
    is_document(text) || type_by_first_line(text).is_some()
}

fn type_by_first_line(text: &str) -> Option<&'static str> {
    FIRST_LINES.into_iter().find(|(start, _)| text.starts_with(start)).map(|(_, content_type)| content_type)
}

fn is_document(text: &str) -> bool {
    let header = text.split_once(':').map_or("", |(name, _)| name);
    ["MIME-Version", "Content-Type"].iter().any(|name| header.eq_ignore_ascii_case(name))
}

/// A document's parts, each as it was written. Nested documents are flattened, since nodeadm does not read inside them.
fn split(document: &str) -> Result<Vec<Part>, UserDataError> {
    let message = MessageParser::default().parse(document).ok_or(UserDataError::Mime("it has no headers"))?;
    let mut parts = Vec::new();
    for part in message.parts.iter().filter(|part| !part.is_multipart()) {
        if part.content_type().is_some_and(|kind| kind.ctype().eq_ignore_ascii_case("multipart")) {
            return Err(UserDataError::Mime("no line matches the boundary in its Content-Type"));
        }
        let text = document.get(part.raw_header_offset() as usize..part.raw_end_offset() as usize);
        let text = text.ok_or(UserDataError::Mime("a part is cut short"))?;
        if !text.trim().is_empty() {
            parts.push(Part(text.to_owned()));
        }
    }
    Ok(parts)
}

pub fn join(parts: &[Part]) -> String {
    // No part can contain its own hash, so no part can end itself early.
    let boundary = format!("joiner-{:016x}", digest(&parts.iter().map(|part| &part.0).collect::<Vec<_>>()));
    let body: String = parts.iter().map(|Part(text)| format!("--{boundary}\n{text}\n")).collect();
    format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n")
}
