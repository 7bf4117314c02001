import { greet } from "./greet";

document.querySelector("#greeting")!.textContent = greet(20);
