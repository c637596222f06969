const units: [suffix: string, seconds: number][] = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
];

/** "5m ago" or "in 23h". */
export function relativeTime(time: number, now: number): string {
  const exact = Math.abs(time - now) / 1000;
  // With a margin, or a link that lasts an hour would expire "in 59m" from the start.
  const seconds = time > now ? exact * 1.01 : exact;
  const unit = units.find(([, size]) => seconds >= size);
  if (!unit) return time > now + 15_000 ? "in under a minute" : "just now";
  const span = `${Math.floor(seconds / unit[1])}${unit[0]}`;
  return time > now ? `in ${span}` : `${span} ago`;
}

/** "1:05", or "1:02:05" from an hour on. */
export function clock(seconds: number): string {
  const two = (n: number) => String(Math.floor(n)).padStart(2, "0");
  const minutes = Math.floor(seconds / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(seconds % 60)}`;
}

export function dollars(amount: number): string {
  return amount > 0 && amount < 0.01 ? "<$0.01" : `$${amount.toFixed(2)}`;
}

export function count(n: number, noun: string): string {
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
