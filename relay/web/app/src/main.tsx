import { render } from "preact";
import { App } from "./app";
import { refreshAccount } from "./state/account";
import { startWorker } from "./state/push";
import "./state/outbox";
import "./state/theme";
import "./styles/index.css";
import { followViewport } from "./viewport";

void refreshAccount();
followViewport();
startWorker();
render(<App />, document.getElementById("app") ?? document.body);
