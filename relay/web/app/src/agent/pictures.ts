import type { Image } from "../api/types";

// Models scale a picture down to about this anyway.
const longestSide = 2000;
// Beyond this many base64 characters a picture goes as JPEG; a prompt has 4 MiB in all.
const largestLossless = 900_000;

/** Redraws a picture at a size that a prompt can carry. That also leaves its location data behind. */
export async function prepare(file: File): Promise<Image> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  const scale = Math.min(1, longestSide / Math.max(bitmap.width, bitmap.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(bitmap.width * scale);
  canvas.height = Math.ceil(bitmap.height * scale);
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser cannot redraw the picture.");
  context.fillStyle = "#fff"; // JPEG would turn what is transparent black
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
  const lossless = encode(canvas, "image/png");
  return lossless.data.length <= largestLossless ? lossless : encode(canvas, "image/jpeg");
}

function encode(canvas: HTMLCanvasElement, type: string): Image {
  return { media_type: type, data: canvas.toDataURL(type, 0.85).split(",")[1] ?? "" };
}
