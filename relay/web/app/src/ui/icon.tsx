const circle = (x: number, y: number, r: number) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const box = (x: number, y: number, w: number, h: number) =>
  `M${x + 2} ${y}h${w - 4}q2 0 2 2v${h - 4}q0 2-2 2h${4 - w}q-2 0-2-2v${4 - h}q0-2 2-2`;

// Strokes on a grid of 24.
const paths = {
  agent: "M11 4q1 7 8 8q-7 1-8 8q-1-7-8-8q7-1 8-8M19 3v4M17 5h4",
  alert: `${circle(12, 12, 9)}M12 7.5v5M12 16v.1`,
  audit: "M9 6h11M9 12h11M9 18h11M4.5 6h.1M4.5 12h.1M4.5 18h.1",
  back: "m14.5 5-7 7 7 7",
  bell: "M5 17q1.5-2 1.5-7a5.5 5.5 0 0 1 11 0q0 5 1.5 7zM10 20.5h4",
  check: "m5 12.5 4.5 4.5 9.5-10",
  chevron: "m9.5 6 6 6-6 6",
  clock: `${circle(12, 12, 9)}M12 7v5l3 2`,
  close: "m6 6 12 12M18 6 6 18",
  copy: `${box(9, 9, 11, 11)}M5 15q-1-.4-1-2V6q0-2 2-2h7q1.6 0 2 1`,
  download: "M12 4v11m-4.5-4 4.5 4.5 4.5-4.5M5 20h14",
  history: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4.5l3 1.5",
  home: "M4 10.5 12 4l8 6.5V20h-5.5v-6h-5v6H4z",
  image: `${box(3, 4, 18, 16)}${circle(9, 9.5, 1.5)}M4 18l6-5 3 2.5 3.5-3.5 4.5 4`,
  key: `${circle(8, 15, 4)}M11 12l8-8M16 7l3 3`,
  link: "M10 14l4-4M11 7l1.5-1.5a4.2 4.2 0 0 1 6 6L17 13M13 17l-1.5 1.5a4.2 4.2 0 0 1-6-6L7 11",
  machine: `${box(4, 5, 16, 11)}M2.5 19.5h19`,
  more: circle(5, 12, 0.8) + circle(12, 12, 0.8) + circle(19, 12, 0.8),
  offline: "M4 4l16 16M3 9q2-1.7 4-2.4M11.5 5.5q5.5 0 9.5 3.5M6.5 13q2-1.6 4.5-2M9.5 16.5q2.5-1.7 5 0M12 20v.1",
  pause: "M8.5 5v14M15.5 5v14",
  phone: `${box(7, 3, 10, 18)}M11 17.5h2`,
  plan: `${box(5, 3, 14, 18)}M9 8h6M9 12h6M9 16h3`,
  play: "M7.5 5v14L19 12z",
  plus: "M12 5v14M5 12h14",
  send: "M12 19V5m-6 6 6-6 6 6",
  settings: `M4 7h9M19 7h1M4 17h1M11 17h9${circle(16, 7, 2.5)}${circle(8, 17, 2.5)}`,
  shield: "M12 3q3.5 2.5 7.5 2.5V12q0 6-7.5 9-7.5-3-7.5-9V5.5Q8.5 5.5 12 3",
  signOut: "M10 4H6q-2 0-2 2v12q0 2 2 2h4M10 12h10m-4-4 4 4-4 4",
  stop: box(6, 6, 12, 12),
  terminal: "m5 7 5 5-5 5M12.5 17.5H19",
  trash: "M4 7h16M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
};

export type IconName = keyof typeof paths;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={paths[name]} />
    </svg>
  );
}
