"""An editor: pygls' language client on a `tidegate lsp` process, with calls that wait for their answers."""

import asyncio
import contextlib
import re
import sys
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

CURSOR = "‸"


class Editor:
    def __init__(self, environment=None, capabilities=None):
        self.loop = asyncio.new_event_loop()
        self.client = LanguageClient("tests", "1")
        self.texts, self.diagnostics, self.published, self.complaints, self.registered = {}, {}, [], [], []
        self.version = 0

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def keep(params):
            self.diagnostics[params.uri] = params.diagnostics
            self.published.append(params)

        @self.client.feature(types.WINDOW_SHOW_MESSAGE)
        def complain(params):
            self.complaints.append(params.message)

        @self.client.feature(types.CLIENT_REGISTER_CAPABILITY)
        def register(params):
            self.registered += params.registrations

        self.wait(lambda: self.client.start_io(sys.executable, "-m", "tidegate", "lsp", env=environment))
        params = types.InitializeParams(capabilities or types.ClientCapabilities())
        self.wait(lambda: self.client.initialize_async(params))
        self.tell(self.client.initialized, types.InitializedParams())

    def wait(self, start):
        async def waited():
            return await asyncio.wait_for(start(), 120)

        return self.loop.run_until_complete(waited())

    def tell(self, send, *messages):
        async def sent():
            for message in messages:
                send(message)

        self.wait(sent)

    def quit(self):
        self.wait(lambda: self.client.shutdown_async(None))
        self.tell(self.client.exit, None)
        status = self.wait(self.client._server.wait)
        self.wait(self.client.stop)
        self.loop.close()
        return status

    @contextlib.contextmanager
    def working_in(self, folder):
        folders = [types.WorkspaceFolder(folder.as_uri(), folder.name)]
        change = self.client.workspace_did_change_workspace_folders
        self.tell(change, types.DidChangeWorkspaceFoldersParams(types.WorkspaceFoldersChangeEvent(folders, [])))
        self.published.clear()
        yield self
        for path in [*self.texts]:
            self.close(path)
        assert not self.complaints and not any(self.diagnostics.values())

    def settle(self):
        """A request is answered only after what has changed is validated."""
        self.wait(lambda: self.client.text_document_hover_async(types.HoverParams(*self._at("none", "", 0))))

    def until_published(self):
        """Waits for diagnostics that no request has asked for."""
        count = len(self.published)
        while len(self.published) == count:
            self.wait(lambda: asyncio.sleep(0.01))

    def send(self, path, *texts):
        """Opens a file, or changes it once for each text."""
        if path not in self.texts:
            item = types.TextDocumentItem(uri(path), "", self.version, texts[0])
            self.tell(self.client.text_document_did_open, types.DidOpenTextDocumentParams(item))
        else:
            changes = []
            for text in texts:
                self.version += 1
                document = types.VersionedTextDocumentIdentifier(self.version, uri(path))
                whole = types.TextDocumentContentChangeWholeDocument(text)
                changes.append(types.DidChangeTextDocumentParams(document, [whole]))
            self.tell(self.client.text_document_did_change, *changes)
        self.texts[path] = texts[-1]

    def edit(self, path, text=None):
        self.send(path, Path(path).read_text() if text is None else text)
        self.settle()
        return self.findings(path)

    def close(self, path):
        del self.texts[path]
        params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri(path)))
        self.tell(self.client.text_document_did_close, params)
        self.settle()

    def findings(self, path):
        """Each error and warning as its rule and the text that it points at."""
        text = self.texts[path] if path in self.texts else Path(path).read_text()
        found = [item for item in self.diagnostics.get(uri(path), ()) if item.severity <= 2]
        return [(item.code, text[offset(text, item.range.start) : offset(text, item.range.end)]) for item in found]

    def fixed(self, path, text):
        """The text after the first quick fix."""
        self.edit(path, text)
        for item in self.diagnostics[uri(path)]:
            document, context = types.TextDocumentIdentifier(uri(path)), types.CodeActionContext([item])
            params = types.CodeActionParams(document, item.range, context)
            for action in self.wait(lambda params=params: self.client.text_document_code_action_async(params)):
                return applied(text, *action.edit.changes[uri(path)])
        return None

    def items(self, path, marked):
        params = types.CompletionParams(*self._typed(path, marked))
        return {item.label: item for item in self.wait(lambda: self.client.text_document_completion_async(params))}

    def offers(self, path, marked):
        return list(self.items(path, marked))

    def completed(self, path, marked, label):
        return applied(marked.replace(CURSOR, ""), self.items(path, marked)[label].text_edit)

    def hover(self, path, marked):
        params = types.HoverParams(*self._typed(path, marked))
        found = self.wait(lambda: self.client.text_document_hover_async(params))
        return found and found.contents.value

    def definition(self, path, marked):
        """The file's name, and its line from the definition on."""
        params = types.DefinitionParams(*self._typed(path, marked))
        if not (found := self.wait(lambda: self.client.text_document_definition_async(params))):
            return None
        file = next(file for file in Path().rglob("*") if uri(file) == found.uri)
        text = self.texts.get(str(file)) or file.read_text()
        return str(file), text[offset(text, found.range.start) :].partition("\n")[0]

    def _typed(self, path, marked):
        self.send(path, marked.replace(CURSOR, ""))
        return self._at(path, marked, marked.index(CURSOR))

    def _at(self, path, text, index):
        lines = re.split("\r\n|\n", text[:index])
        position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
        return types.TextDocumentIdentifier(uri(path)), position


def uri(path):
    return Path(path).absolute().as_uri()


def offset(text, position):
    lines = re.findall(r"[^\n]*\n|[^\n]*\Z", text)
    start = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
    return sum(map(len, lines[: position.line])) + len(start)


def applied(text, edit):
    return text[: offset(text, edit.range.start)] + edit.new_text + text[offset(text, edit.range.end) :]
