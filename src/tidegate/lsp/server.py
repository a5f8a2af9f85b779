"""Speaks the Language Server Protocol on standard input and output."""

import asyncio
import contextlib
import functools
import importlib.metadata
import os
import signal
import sys
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from tidegate.document.diagnostic import Diagnostic, Span
from tidegate.lsp.choices import choices_at, quick_fix
from tidegate.lsp.open_files import OpenFiles
from tidegate.lsp.pipelines import OpenPipeline, real_path
from tidegate.lsp.symbols import Completions, Symbol, symbol_at
from tidegate.lsp.texts import EditorText

# How long a change waits for another. Once one has come, they are a burst, which is validated when it has ended.
WAIT_SECONDS = 0.002
BURST_WAIT_SECONDS = 0.2

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_WATCHED = "**/*.{yml,yaml,json,sql,py}"
_FILE_START = Span("", 1, 1, 1, 1)


class _Request(NamedTuple):
    """A cursor in one of a pipeline's files, and what can stand there."""

    pipeline: OpenPipeline
    file: EditorText
    offset: int
    choices: Completions


class EditorServer:
    """Answers one editor. All of it runs on one thread, so a request sees every change that came before it."""

    def __init__(self) -> None:
        version = importlib.metadata.version("tidegate")
        self.server = server = LanguageServer("tidegate", version, types.TextDocumentSyncKind.Full)
        self._files = OpenFiles()
        self._timer: asyncio.TimerHandle | None = None
        # By real path: each open file's URI, and the diagnostics that the editor has of any file.
        self._uris: dict[str, str] = {}
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._edited: set[str] = set()
        handlers: dict[str, Callable[..., object]] = {
            types.INITIALIZED: self._watch_files,
            types.TEXT_DOCUMENT_DID_OPEN: self._open,
            types.TEXT_DOCUMENT_DID_CHANGE: self._change,
            types.TEXT_DOCUMENT_DID_CLOSE: self._close,
            types.TEXT_DOCUMENT_DID_SAVE: self._note_disk_change,
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES: self._note_disk_change,
            types.TEXT_DOCUMENT_COMPLETION: self._complete,
            types.TEXT_DOCUMENT_HOVER: self._hover,
            types.TEXT_DOCUMENT_DEFINITION: self._definition,
            types.TEXT_DOCUMENT_CODE_ACTION: self._quick_fixes,
        }
        options = {
            types.TEXT_DOCUMENT_COMPLETION: types.CompletionOptions(trigger_characters=[".", "$"]),
            types.TEXT_DOCUMENT_CODE_ACTION: types.CodeActionOptions([types.CodeActionKind.QuickFix]),
        }
        for method, handler in handlers.items():
            # pygls sets attributes on a handler, which a bound method does not allow.
            server.feature(method, options.get(method))(functools.partial(handler))

    def _watch_files(self, params: types.InitializedParams) -> None:
        abilities = self.server.client_capabilities.workspace
        if abilities and abilities.did_change_watched_files and abilities.did_change_watched_files.dynamic_registration:
            watchers = types.DidChangeWatchedFilesRegistrationOptions([types.FileSystemWatcher(_WATCHED)])
            registration = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, watchers)
            self.server.client_register_capability(types.RegistrationParams([registration]))

    def _open(self, params: types.DidOpenTextDocumentParams) -> None:
        if path := to_fs_path(uri := params.text_document.uri):
            self._files.open(path, params.text_document.text)
            self._uris[real_path(path)] = uri
            self._schedule(real_path(path))

    def _change(self, params: types.DidChangeTextDocumentParams) -> None:
        if path := to_fs_path(uri := params.text_document.uri):
            self._files.change(path, self.server.workspace.get_text_document(uri).source)
            self._schedule(real_path(path))

    def _close(self, params: types.DidCloseTextDocumentParams) -> None:
        if path := to_fs_path(params.text_document.uri):
            self._files.close(path)
            self._schedule()

    def _note_disk_change(self, params: object) -> None:
        self._files.note_disk_change()
        self._schedule()

    def _schedule(self, *edited: str) -> None:
        self._edited.update(edited)
        seconds = WAIT_SECONDS
        if self._timer:
            self._timer.cancel()
            seconds = BURST_WAIT_SECONDS
        self._timer = asyncio.get_running_loop().call_later(seconds, self._validate)

    def _validate(self) -> None:
        """Validates what has changed, if anything has, and publishes the diagnostics."""
        if not self._timer:
            return
        self._timer.cancel()
        self._timer, edited, self._edited = None, self._edited, set()
        workspace = self.server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri or ""]
        self._files.folders = list(filter(None, map(to_fs_path, uris)))
        self._files.refresh()
        found = self._files.diagnostics()
        # An edited file gets an answer even if that is the same, but a file that is not ours gets none.
        answered = {path for path in edited if self._files.pipeline_of(path)}
        for path in [*sorted((found.keys() | self._published.keys()) - answered), *sorted(answered)]:
            file = self._text(path)
            diagnostics = [_diagnostic(file, item) for item in found.get(path, ())]
            if path in answered or diagnostics != self._published.get(path, []):
                self._publish(path, diagnostics)

    def _publish(self, path: str, diagnostics: list[types.Diagnostic]) -> None:
        self._published[path] = diagnostics
        if not diagnostics:
            del self._published[path]
        document = self.server.workspace.text_documents.get(unquote(uri := self._uri(path)))
        version = document.version if document else None
        self.server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))

    def _complete(self, params: types.CompletionParams) -> list[types.CompletionItem]:
        if not (request := self._request(params.text_document.uri, params.position)):
            return []
        pipeline, file, offset, choices = request
        typed = file.range_of(offset - choices.typed, offset)
        items: dict[str, types.CompletionItem] = {}
        for symbol in choices.symbols:
            if symbol.is_offered and symbol.name not in items and pipeline.hide(symbol.name) == symbol.name:
                is_key = symbol.kind is types.CompletionItemKind.Property
                written = symbol.name + symbol.suffix if is_key else choices.spell(symbol.name)
                items[symbol.name] = types.CompletionItem(
                    symbol.name,
                    kind=symbol.kind,
                    detail=pipeline.hide(symbol.detail) or None,
                    documentation=symbol.explain() if is_key else None,
                    sort_text=f"{len(items):05}",
                    text_edit=types.TextEdit(typed, written),
                )
        return list(items.values())

    def _hover(self, params: types.HoverParams) -> types.Hover | None:
        request = self._request(params.text_document.uri, params.position)
        if not (request and (found := _symbol_at(request))):
            return None
        symbol, start = found
        heading = ": ".join(filter(None, [symbol.name, symbol.detail]))
        text = request.pipeline.hide(f"{heading}\n{symbol.explain()}".strip())
        # As plain text, a description cannot become a link or an image.
        content = types.MarkupContent(types.MarkupKind.PlainText, text)
        return types.Hover(content, request.file.range_of(start, start + len(symbol.name)))

    def _definition(self, params: types.DefinitionParams) -> types.Location | None:
        request = self._request(params.text_document.uri, params.position)
        if not (request and (found := _symbol_at(request)) and (span := found[0].definition)):
            return None
        if (path := real_path(span.file)) not in self._files.texts and not os.path.exists(path):
            # The last good plan outlasts a file that has been renamed or deleted.
            return None
        file = self._text(path)
        start, _ = file.offsets_of(span)
        return types.Location(self._uri(path), file.range_of(start, start))

    def _quick_fixes(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        self._validate()
        path = real_path(to_fs_path(uri := params.text_document.uri) or "")
        if not (pipeline := self._files.pipeline_of(path)):
            return []
        file, actions = self._text(path), []
        for item in self._files.diagnostics().get(path, ()):
            shown = _diagnostic(file, item)
            if shown.range.start.line > params.range.end.line or shown.range.end.line < params.range.start.line:
                continue
            if fix := quick_fix(pipeline, path, file.text, item, *file.offsets_of(item.span or _FILE_START)):
                edit = types.WorkspaceEdit({uri: [types.TextEdit(file.range_of(fix.start, fix.end), fix.text)]})
                kind = types.CodeActionKind.QuickFix
                actions.append(types.CodeAction(f"Change to {fix.name}", kind, [shown], is_preferred=True, edit=edit))
        return actions

    def _request(self, uri: str, position: types.Position) -> _Request | None:
        self._validate()
        path = real_path(to_fs_path(uri) or "")
        if not (pipeline := self._files.pipeline_of(path)):
            return None
        file = self._text(path)
        offset = file.offset_at(position)
        return _Request(pipeline, file, offset, choices_at(pipeline, path, file.text, offset))

    def _text(self, path: str) -> EditorText:
        return EditorText(path, self._files.text_of(path), self.server.workspace.position_codec)

    def _uri(self, path: str) -> str:
        return self._uris.get(path) or from_fs_path(path) or ""


def _symbol_at(request: _Request) -> tuple[Symbol, int] | None:
    return symbol_at(request.file.text, request.offset, request.choices.symbols)


def _diagnostic(file: EditorText, item: Diagnostic) -> types.Diagnostic:
    where = file.range_of(*file.offsets_of(item.span or _FILE_START))
    message = "\n".join(filter(None, [item.message, item.hint]))
    return types.Diagnostic(where, message, _SEVERITIES[item.severity], item.rule, source="tidegate")


def serve() -> None:
    """Returns when the editor says so, or has gone."""
    # There is nothing to undo, and an orderly end would wait for the editor's next message.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # pygls closes the stream that it is given. What a plugin prints must not end up in it.
    with open(sys.stdout.fileno(), "wb", closefd=False) as messages, contextlib.redirect_stdout(sys.stderr):
        EditorServer().server.start_io(sys.stdin.buffer, messages)
