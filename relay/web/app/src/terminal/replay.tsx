import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { Session } from "../api/types";
import { clock } from "../text/format";
import { Button, Select } from "../ui/controls";
import { useLoad } from "../ui/hooks";
import { Await } from "../ui/states";
import { fetchRecording } from "../views/session-parts";
import { type Cast, parseCast } from "./cast";
import { type Emulator, createEmulator } from "./emulator";

const tick = 40; // milliseconds
const speeds = ["1", "2", "4", "8"].map((speed) => [speed, `${speed}×`] as const);

export function Replay({ session: { id, machine }, onClose }: { session: Session; onClose: () => void }) {
  const cast = useLoad(useCallback(async () => parseCast(await (await fetchRecording(machine, id)).text()), [machine, id]));
  return <Await loaded={cast}>{(value) => <Player cast={value} onClose={onClose} />}</Await>;
}

/** Brings an emulator to any moment of a recording, one batch of output at a time. */
class Projector {
  private drawn = 0;
  private wanted = 0;
  private busy = false;

  constructor(
    private readonly emulator: Emulator,
    private readonly cast: Cast,
  ) {
    emulator.resize(cast.size);
  }

  seek(time: number) {
    this.wanted = time;
    if (!this.busy) this.draw();
  }

  private draw() {
    const { terminal, resize } = this.emulator;
    const { steps, size } = this.cast;
    if ((steps[this.drawn - 1]?.at ?? 0) > this.wanted) {
      this.drawn = 0;
      terminal.reset();
      resize(size);
    }
    const first = this.drawn;
    for (let step, bytes = 0; bytes < 1 << 18 && (step = steps[this.drawn]) && step.at <= this.wanted; this.drawn++) {
      if (typeof step.change === "string") terminal.write(step.change);
      else resize(step.change);
      bytes += typeof step.change === "string" ? step.change.length : 1;
    }
    this.busy = this.drawn > first;
    if (this.busy) terminal.write("", () => this.draw());
  }
}

function Player({ cast, onClose }: { cast: Cast; onClose: () => void }) {
  const screen = useRef<HTMLDivElement>(null);
  const projector = useRef<Projector | undefined>(undefined);
  const [time, setTime] = useState(0);
  const [paused, setPaused] = useState(false);
  const [speed, setSpeed] = useState("1");
  const playing = !paused && time < cast.duration;

  useEffect(() => {
    if (!screen.current) return;
    const emulator = createEmulator(screen.current, { disableStdin: true, shrinks: true });
    projector.current = new Projector(emulator, cast);
    return emulator.dispose;
  }, [cast]);

  useEffect(() => projector.current?.seek(time), [time]);

  useEffect(() => {
    if (!playing) return;
    const timer = setInterval(() => setTime((old) => Math.min(old + (tick / 1000) * Number(speed), cast.duration)), tick);
    return () => clearInterval(timer);
  }, [playing, speed, cast]);

  const toggle = () => {
    if (time >= cast.duration) setTime(0);
    setPaused(playing);
  };
  return (
    <>
      <div class="screen" ref={screen} />
      <div class="bar" role="group" aria-label="Replay">
        <Button icon={playing ? "pause" : "play"} label={playing ? "Pause" : "Play"} onClick={toggle} />
        <input
          type="range"
          aria-label="Position"
          aria-valuetext={clock(time)}
          max={1000}
          value={cast.duration ? (1000 * time) / cast.duration : 1000}
          onInput={(event) => setTime((event.currentTarget.valueAsNumber / 1000) * cast.duration)}
        />
        <span class="meta">
          {clock(time)} / {clock(cast.duration)}
        </span>
        <Select bare label="Speed" value={speed} options={speeds} onChange={setSpeed} />
        <Button kind="quiet" icon="close" label="Close the replay" onClick={onClose} />
      </div>
    </>
  );
}
