//! Which requests the server answers, and who answers each.

use ls_types::request::*;
use ls_types::{Diagnostic, Uri};
use lsp_server::ErrorCode;
use serde_json::{Value, json};

use super::rules::{TOKEN_TYPES, View, find_symbols};
use super::workspace::{Document, Workspace};
use super::{Answer, Refusal, commands, mir};

pub fn capabilities() -> Value {
    json!({
        "textDocumentSync": {"openClose": true, "change": 2, "save": true},
        "completionProvider": {"triggerCharacters": ["(", ".", "%", "\""]},
        "hoverProvider": true,
        "definitionProvider": true,
        "referencesProvider": true,
        "renameProvider": {"prepareProvider": true},
        "signatureHelpProvider": {"triggerCharacters": ["(", ","]},
        "semanticTokensProvider": {
            "legend": {"tokenTypes": TOKEN_TYPES, "tokenModifiers": []},
            "full": true,
        },
        "workspaceSymbolProvider": true,
        "documentSymbolProvider": true,
        "documentFormattingProvider": true,
        "codeActionProvider": true,
        "codeLensProvider": {},
        "inlayHintProvider": true,
        "executeCommandProvider": {"commands": commands::NAMES},
    })
}

pub fn diagnostics(workspace: &Workspace, document: &Document) -> Answer<Vec<Diagnostic>> {
    Ok(match document.is_mir {
        true => mir::diagnostics(workspace, document),
        false => View::new(workspace, document)?.diagnostics(),
    })
}

pub fn answer(workspace: &Workspace, method: &str, params: Value) -> Answer<Value> {
    let unknown = || Err(Refusal(ErrorCode::MethodNotFound, format!("unknown method `{method}`")));
    if method == WorkspaceSymbolRequest::METHOD {
        return Ok(json!(find_symbols(workspace, params["query"].as_str().unwrap_or_default())));
    } else if !method.starts_with("textDocument/") {
        return unknown();
    }
    let uri: Uri = serde_json::from_value(params["textDocument"]["uri"].clone())?;
    let document = workspace.document(&uri)?;
    let position = || serde_json::from_value(params["position"].clone());
    let offset = || position().map(|it| document.text.offset(it));
    let range = || serde_json::from_value(params["range"].clone());
    if document.is_mir {
        return Ok(match method {
            HoverRequest::METHOD => json!(mir::hover(workspace, &document, offset()?)),
            InlayHintRequest::METHOD => json!(mir::hints(workspace, &document, range()?)),
            CodeActionRequest::METHOD => json!(mir::actions(workspace, &document, range()?)),
            DocumentSymbolRequest::METHOD => json!(mir::symbols(workspace, &document)),
            _ => Value::Null,
        });
    }
    let view = View::new(workspace, &document)?;
    Ok(match method {
        Completion::METHOD => json!(view.complete(offset()?)),
        HoverRequest::METHOD => json!(view.hover(offset()?)),
        GotoDefinition::METHOD => json!(view.definition(offset()?)),
        References::METHOD => {
            json!(view.references(offset()?, params["context"]["includeDeclaration"] == true))
        }
        SignatureHelpRequest::METHOD => json!(view.signature(offset()?)),
        SemanticTokensFullRequest::METHOD => json!({"data": view.highlights()}),
        PrepareRenameRequest::METHOD => json!(view.renamable(offset()?)?),
        Rename::METHOD => {
            json!(view.rename(offset()?, params["newName"].as_str().unwrap_or_default())?)
        }
        DocumentSymbolRequest::METHOD => json!(view.symbols()),
        Formatting::METHOD => json!(view.format()),
        CodeActionRequest::METHOD => json!(view.actions(range()?)),
        CodeLensRequest::METHOD => json!(view.lenses()),
        InlayHintRequest::METHOD => Value::Null,
        _ => return unknown(),
    })
}
