// Bundles the console into ../dist, which the relay embeds.
// With --tests it bundles test/ into .test/ instead, for `node --test`.
import { cpSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";

const dist = "../dist";
const firstScreenBudget = 150_000; // bytes, compressed
const browser = { bundle: true, minify: true, target: ["chrome111", "firefox121", "safari16.4"], legalComments: "none" };

async function buildConsole() {
  for (const name of readdirSync(dist)) {
    if (name !== ".gitignore") rmSync(join(dist, name), { recursive: true });
  }
  const { metafile } = await build({
    ...browser,
    entryPoints: ["src/main.tsx"],
    outdir: join(dist, "assets"),
    entryNames: "[name]-[hash]",
    format: "esm",
    splitting: true,
    metafile: true,
  });
  const [script, { cssBundle, imports }] = Object.entries(metafile.outputs).find(([, out]) => out.entryPoint === "src/main.tsx");
  const preloads = imports.filter(({ kind }) => kind === "import-statement").map(({ path }) => path);
  const firstScreen = [script, cssBundle, ...preloads];

  cpSync("public", dist, { recursive: true });
  writeFileSync(join(dist, "licenses.txt"), licenses());
  await build({
    ...browser,
    entryPoints: ["src/worker/sw.ts"],
    outdir: dist,
    define: { SHELL_FILES: JSON.stringify(firstScreen.map(address)) },
  });
  const tags = [
    `<link rel="stylesheet" href="${address(cssBundle)}">`,
    ...preloads.map((path) => `<link rel="modulepreload" href="${address(path)}">`),
    `<script type="module" src="${address(script)}"></script>`,
  ];
  // Written last: the relay takes this file to mean that the bundle is whole.
  const page = join(dist, "index.html");
  writeFileSync(page, readFileSync("src/index.html", "utf8").replace("<!-- bundle -->", tags.join("\n")));

  const size = [page, ...firstScreen].reduce((sum, path) => sum + gzipSync(readFileSync(path)).length, 0);
  if (size > firstScreenBudget) throw new Error(`the first screen is ${size} bytes compressed; its budget is ${firstScreenBudget}`);
  console.log(`console: the first screen is ${Math.ceil(size / 1000)} KB compressed`);
}

function address(path) {
  return relative(dist, path);
}

// The bundle drops comments, so the notices of its libraries go in one file.
function licenses() {
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  return Object.entries(packages)
    .filter(([folder, { dev }]) => folder && !dev)
    .map(([folder, { version, license }]) => {
      const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
      return `${relative("node_modules", folder)} ${version}\n\n${file ? readFileSync(join(folder, file), "utf8") : license}`;
    })
    .join("\n\n----\n\n");
}

async function buildTests() {
  rmSync(".test", { recursive: true, force: true });
  await build({
    entryPoints: readdirSync("test", { recursive: true }).flatMap((name) => (name.endsWith(".test.ts") ? join("test", name) : [])),
    outbase: "test",
    outdir: ".test",
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    sourcemap: "inline",
  });
}

await (process.argv.includes("--tests") ? buildTests() : buildConsole());
