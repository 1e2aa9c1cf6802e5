import "./no-eval.ts";
import { restorePlacesOnBack } from "@evalfarm/ui/browser";
import { render } from "preact";
import { App } from "./app.tsx";
import "./style.css";

restorePlacesOnBack();
const root = document.getElementById("root");
if (root) render(<App />, root);
