// Starts `wavelog lsp`, and starts it again when a setting changes.

import { type ExtensionContext, window, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

async function start(): Promise<void> {
  const settings = workspace.getConfiguration("wavelog");
  const command = settings.get("path", "wavelog");
  client = new LanguageClient(
    "wavelog",
    { command, args: ["lsp"] },
    {
      documentSelector: [{ language: "wavelog-rules" }, { language: "amdgpu-mir" }],
      initializationOptions: {
        cpu: settings.get("cpu") || null,
        rules: settings.get("rules"),
        solver: settings.get("solver"),
      },
    },
  );
  try {
    await client.start();
  } catch {
    void window.showErrorMessage(`Cannot run \`${command} lsp\`. Check the setting wavelog.path.`);
  }
}

export async function activate(context: ExtensionContext): Promise<void> {
  // Restarts take turns, so that there are never two servers.
  let started = start();
  context.subscriptions.push(
    workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("wavelog")) {
        started = started.then(deactivate).then(start, start);
      }
    }),
  );
  await started;
}

export async function deactivate(): Promise<void> {
  if (client?.isRunning()) {
    await client.stop();
  }
}
