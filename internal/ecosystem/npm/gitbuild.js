// Builds git dependencies as npm does, and leaves in node_modules what npm would pack. Each argument is a name and an address.
const { execFileSync } = require("child_process");
const fs = require("fs");
const path = require("path");

const [installFlags, ...wanted] = process.argv.slice(1);
const record = "node_modules/.package-lock.json";
const readJSON = (file) => JSON.parse(fs.readFileSync(file, "utf8").replace(/^\uFEFF/, ""));
const remove = (file) => fs.rmSync(file, { recursive: true, force: true });

function run(cwd, program, ...args) {
  try {
    execFileSync(program, args, { cwd, stdio: "inherit" });
  } catch {
    process.exit(1); // it has said why
  }
}

const unpack = (archive, folder) => run(folder, "tar", "-xzf", archive, "--strip-components=1", "--no-same-owner", "--touch");
const describe = (folder) => readJSON(path.join(folder, "package.json"));

// findInRecord serves npm's own tree, which has all the files of a commit.
function findInRecord(address) {
  const commit = address.split("#")[1];
  const isIt = ({ resolved = "", link, inBundle }) =>
    !link && !inBundle && (commit ? /^(git|bitbucket)/.test(resolved) && resolved.endsWith("#" + commit) : resolved === address);
  const { packages } = readJSON(record);
  return Object.keys(packages).filter((location) => isIt(packages[location]));
}

// findByDescription serves the other managers, whose records all differ.
function findByDescription(name, source) {
  const candidates = execFileSync("find", [".", "-type", "d", "-path", `*/node_modules/${name}`], { encoding: "utf8" });
  const found = candidates.split("\n").filter((folder) => folder && describe(folder).version === describe(source).version);
  if (found.length !== 1) {
    console.error(`cannot tell which of ${found.length} copies of ${name} is the one from git`);
    process.exit(1);
  }
  return found;
}

// download asks the gate, since those managers install only the files that would be packed.
async function download(address, source) {
  const [repository, commit] = address.replace(/^git\+/, "").split("#");
  if (commit) {
    run(source, "sh", "-ec", 'git init -q; git fetch -q -- "$1" "$2"; git checkout -q "$2"', "sh", repository, commit);
  } else {
    fs.writeFileSync(source + ".tar.gz", Buffer.from(await (await fetch(address)).arrayBuffer()));
    unpack(source + ".tar.gz", source);
  }
}

function pack(source) {
  const packed = fs.mkdtempSync("/tmp/packed-");
  run(source, "npm", "install", ...installFlags.split(" "));
  run(source, "npm", "run", "prepare");
  run(source, "npm", "pack", "--ignore-scripts", "--loglevel=error", "--pack-destination", packed);
  return path.join(packed, fs.readdirSync(packed)[0]);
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

async function build(name, address) {
  // Outside the project, so that the build finds none of its packages.
  const source = fs.mkdtempSync("/tmp/git-");
  const hoisted = fs.existsSync(record);
  let folders = hoisted ? findInRecord(address) : [];
  if (!hoisted) {
    await download(address, source);
  } else if (folders.length > 0) {
    const nested = path.resolve(folders[0], "node_modules");
    fs.cpSync(folders[0], source, { recursive: true, filter: (file) => path.resolve(file) !== nested });
  } else {
    throw new Error(`${name} is not in ${record}`);
  }
  const { scripts, bin = {} } = describe(source);
  if (!scripts?.prepare) return;
  if (!hoisted) folders = findByDescription(name, source);
  const packed = pack(source);
  for (const folder of folders) {
    for (const file of fs.readdirSync(folder)) {
      if (file !== "node_modules") remove(path.join(folder, file));
    }
    unpack(packed, folder);
    const linked = path.join("node_modules", name);
    const isLinked = fs.existsSync(linked) && fs.realpathSync(linked) === fs.realpathSync(folder);
    linkCommands(isLinked ? linked : folder, typeof bin === "string" ? { [name]: bin } : bin);
  }
}

(async () => {
  for (const one of wanted) await build(...one.split(" "));
})();
