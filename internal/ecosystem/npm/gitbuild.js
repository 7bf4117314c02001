// Builds git dependencies as npm does, and leaves in node_modules what npm would pack. The arguments are their commits.
const { execFileSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const [installFlags, ...commits] = process.argv.slice(1);
const readJSON = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(/^\uFEFF/, ""));
const remove = (file) => fs.rmSync(file, { recursive: true, force: true });

function run(cwd, program, ...args) {
  try {
    execFileSync(program, args, { cwd, stdio: "inherit" });
  } catch {
    process.exit(1); // it has said why
  }
}

// pack works outside the project, so that the build finds none of its packages.
function pack(folder) {
  const work = fs.mkdtempSync("/tmp/git-");
  const source = path.join(work, "source");
  const nested = path.join(folder, "node_modules");
  fs.cpSync(folder, source, { recursive: true, filter: (file) => path.resolve(file) !== nested });
  run(source, "npm", "install", ...installFlags.split(" "));
  run(source, "npm", "run", "prepare");
  run(source, "npm", "pack", "--ignore-scripts", "--loglevel=error", "--pack-destination", work);
  return path.join(work, fs.readdirSync(work).find((name) => name.endsWith(".tgz")));
}

// linkCommands adds those whose files have only now been built.
function linkCommands(location, commands) {
  const bin = path.join(location.slice(0, location.lastIndexOf("node_modules/")), "node_modules", ".bin");
  for (const [name, file] of Object.entries(commands)) {
    const target = path.join(location, path.join("/", file));
    const link = path.join(bin, path.basename(name));
    if (fs.existsSync(target)) {
      fs.chmodSync(target, 0o755);
      fs.mkdirSync(bin, { recursive: true });
      if (!fs.existsSync(link)) fs.symlinkSync(path.relative(bin, target), link);
    }
  }
}

for (const [location, entry] of Object.entries(readJSON("node_modules/.package-lock.json").packages)) {
  const [address, commit] = (entry.resolved || "").split("#");
  if (!commits.includes(commit) || !/^(git|bitbucket)/.test(address) || entry.link || entry.inBundle) continue;
  const folder = path.resolve(location);
  if (!readJSON(path.join(folder, "package.json")).scripts?.prepare) continue;
  const packed = pack(folder);
  for (const name of fs.readdirSync(folder)) {
    if (name !== "node_modules") remove(path.join(folder, name));
  }
  run(folder, "tar", "-xzf", packed, "--strip-components=1", "--no-same-owner", "--touch");
  linkCommands(location, entry.bin || {});
}
