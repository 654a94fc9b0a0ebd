//! The documents that the editor has open, and its settings.
//!
//! A document holds what `mir` makes of it, and `mir` and `commands` read the workspace, so the
//! three import each other.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use ls_types::{
    DidChangeTextDocumentParams, DidCloseTextDocumentParams, DidOpenTextDocumentParams, Uri,
};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::{DirEntry, WalkDir};

use super::mir::MirFile;
use super::rules::Unit;
use super::text::Text;
use super::{Answer, refuse};
use crate::analysis::rules::{read_file, real_path};

/// What the editor gives as `initializationOptions`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// As `--cpu`, for MIR files that name none.
    pub cpu: Option<String>,
    /// As `--rules`, for explanations in MIR files.
    pub rules: Vec<PathBuf>,
    /// As `--solver`.
    pub solver: Option<String>,
}

pub struct Document {
    pub uri: Uri,
    /// With links resolved. A buffer that has no file is named after its URI.
    pub path: PathBuf,
    pub version: i32,
    pub is_mir: bool,
    pub text: Text,
    unit: OnceLock<Arc<Unit>>,
    mir: OnceLock<MirFile>,
}

impl Document {
    fn new(uri: Uri, version: i32, is_mir: bool, text: Text) -> Arc<Document> {
        let file = uri.to_file_path().filter(|_| uri.scheme().as_str() == "file");
        let path = real_path(file.as_deref().unwrap_or(uri.as_str().as_ref()));
        let (unit, mir) = Default::default();
        Arc::new(Document { uri, path, version, is_mir, text, unit, mir })
    }

    fn renewed(&self, version: i32, text: Text) -> Arc<Document> {
        Document::new(self.uri.clone(), version, self.is_mir, text)
    }

    pub fn mir(&self, settings: &Settings) -> &MirFile {
        self.mir.get_or_init(|| MirFile::new(&self.text, settings))
    }
}

/// A clone is a snapshot.
#[derive(Clone)]
pub struct Workspace {
    pub settings: Settings,
    documents: BTreeMap<Uri, Arc<Document>>,
    folders: Vec<PathBuf>,
    /// Holds the standard files.
    pub standard: PathBuf,
}

/// An editor can only go to a definition that is in a file.
pub fn write_standard_files() -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("wavelog-standard-").tempdir()?;
    for (name, text) in wavelog_rules::FILES {
        let path = folder.path().join(name);
        fs::write(&path, text)?;
        let mut permissions = fs::metadata(&path)?.permissions();
        permissions.set_readonly(true);
        fs::set_permissions(path, permissions)?;
    }
    Ok(folder)
}

impl Workspace {
    /// From the parameters of `initialize`.
    pub fn new(parameters: &Value, standard: &Path) -> serde_json::Result<Workspace> {
        let listed = parameters["workspaceFolders"].as_array().into_iter().flatten();
        let uris = listed.map(|folder| &folder["uri"]).chain([&parameters["rootUri"]]);
        let folder = |uri: &Value| Some(real_path(&Uri::deserialize(uri).ok()?.to_file_path()?));
        let mut folders: Vec<PathBuf> = uris.filter_map(folder).collect();
        folders.dedup();
        let mut settings = match &parameters["initializationOptions"] {
            options @ Value::Object(_) => Settings::deserialize(options)?,
            _ => Settings::default(),
        };
        let root = folders.first().cloned().unwrap_or_default();
        settings.rules.iter_mut().for_each(|path| *path = root.join(&*path));
        Ok(Workspace {
            settings,
            documents: BTreeMap::new(),
            folders,
            standard: real_path(standard),
        })
    }

    pub fn open(
        &mut self,
        DidOpenTextDocumentParams { text_document: it }: DidOpenTextDocumentParams,
    ) {
        let is_mir =
            it.language_id.ends_with("mir") || it.uri.as_str().to_lowercase().ends_with(".mir");
        let document = Document::new(it.uri.clone(), it.version, is_mir, Text::new(&it.text));
        self.documents.insert(it.uri, document);
    }

    pub fn change(&mut self, parameters: DidChangeTextDocumentParams) {
        let Some(old) = self.documents.get(&parameters.text_document.uri) else { return };
        let mut text = old.text.clone();
        for change in parameters.content_changes {
            let whole = (0, text.content.len());
            let (start, end) =
                change.range.map_or(whole, |it| (text.offset(it.start), text.offset(it.end)));
            text = Text::new(
                &[&text.content[..start], &change.text, &text.content[end.max(start)..]].concat(),
            );
        }
        let document = old.renewed(parameters.text_document.version, text);
        self.documents.insert(parameters.text_document.uri, document);
    }

    pub fn close(&mut self, parameters: DidCloseTextDocumentParams) {
        self.documents.remove(&parameters.text_document.uri);
    }

    /// Drops the analyses that are out of date.
    pub fn refresh(&mut self) {
        let now = self.clone();
        for document in self.documents.values_mut().filter(|it| !it.is_mir) {
            // One that has not ended yet is reading an older snapshot.
            if document.unit.get().is_none_or(|unit| !unit.is_current(&now)) {
                *document = document.renewed(document.version, document.text.clone());
            }
        }
    }

    pub fn documents(&self) -> impl Iterator<Item = &Arc<Document>> {
        self.documents.values()
    }

    pub fn document(&self, uri: &Uri) -> Answer<Arc<Document>> {
        self.documents
            .get(uri)
            .cloned()
            .map_or_else(|| refuse(format!("{} is not open", uri.as_str())), Ok)
    }

    /// A file's text as the editor has it, saved or not.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        let path = real_path(path);
        let open = self.documents().find(|document| document.path == path);
        match open {
            Some(document) => Ok(document.text.content.to_string()),
            // An editor counts no column for a byte order mark.
            None if fs::metadata(&path)?.is_file() => {
                Ok(read_file(&path)?.trim_start_matches('\u{feff}').to_owned())
            }
            // A pipe or a device would hold up the server.
            None => Err(io::Error::other("it is not a file")),
        }
    }

    /// What the editor calls the file with this real path.
    pub fn uri(&self, path: &Path) -> Option<Uri> {
        let open = self.documents().find(|document| document.path == path);
        open.map(|document| document.uri.clone()).or_else(|| Uri::from_file_path(path))
    }

    /// The rules that a document is checked with. An imported file may use its importer's names,
    /// so this is the largest set that an open document loads it in.
    pub fn unit(&self, document: &Document) -> Arc<Unit> {
        let of = |root: &Document| {
            root.unit.get_or_init(|| Unit::of_file(self, &root.path).into()).clone()
        };
        let importers =
            self.documents().filter(|it| !it.is_mir && it.text.content.contains("import"));
        let around =
            importers.map(|it| of(it)).filter(|unit| unit.file_at(&document.path).is_some());
        around.max_by_key(|unit| unit.rules.sources.len()).unwrap_or_else(|| of(document))
    }

    /// The open rule files, and those in the editor's folders.
    pub fn rule_files(&self) -> Vec<PathBuf> {
        let is_source = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || !(name.starts_with('.') || name == "target" || name == "node_modules")
        };
        let entries =
            self.folders.iter().flat_map(|it| WalkDir::new(it).into_iter().filter_entry(is_source));
        let saved =
            entries.flatten().filter(|it| it.file_type().is_file()).map(DirEntry::into_path);
        let saved = saved.filter(|path| path.extension().is_some_and(|it| it == "rules"));
        let open = self.documents().filter(|it| !it.is_mir).map(|it| it.path.clone());
        let mut paths: Vec<PathBuf> = saved.chain(open).collect();
        paths.sort();
        paths.dedup();
        paths
    }
}
