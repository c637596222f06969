import { effect, signal } from "@preact/signals";
import { load, save } from "./storage";

/** Terminals announce their output. It is off at first, since it slows them. */
export const screenReader = signal(load<boolean>("screen-reader") ?? false);
effect(() => void save("screen-reader", screenReader.value));
