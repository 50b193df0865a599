import { posix } from "node:path";
import { limits } from "../../../protocol/limits.ts";
import type { RepositoryResource } from "../../../protocol/repository.ts";
import { guestPaths } from "../../../protocol/sandbox.ts";
import { quote } from "../../../protocol/text.ts";

/**
 * The commands that clone a repository in a sandbox. They write a report, which `report.ts` reads, and print it a page
 * at a time, as a command's output is capped. The clone is made aside and moved into place with the last page, so a
 * folder that is there is whole, and its skills have been seen.
 */

/**
 * In a shell of its own, so that it and the agent's variables and functions leave each other alone. Git LFS gets no
 * token, and left alone would fail the whole clone for that.
 */
function commandFor({ id, url, mount_path }: RepositoryResource, script: string): string {
  const draft = `${posix.dirname(mount_path)}/.${id}`;
  const whole = `url=${quote(url)} folder=${quote(mount_path)} draft=${quote(draft)} report=${guestPaths.state}/${id}
    export PATH=$PATH:/usr/local/bin:/usr/bin:/bin LC_ALL=C GIT_TERMINAL_PROMPT=0 GIT_LFS_SKIP_DOWNLOAD_ERRORS=1
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE \${!GIT_TRACE*} GIT_CURL_VERBOSE
    ${script}`;
  return `"$BASH" -p -c ${quote(whole)}`;
}

function gitSteps({ checkout }: RepositoryResource): string {
  const clone = (options: string) => `step clone ${options} -- "$url" "$draft"`;
  if (checkout?.type !== "commit") return clone(checkout ? `--quiet --branch=${quote(checkout.name)}` : "--quiet");
  // A commit that is on no branch, such as that of a pull request, has to be asked for.
  return `${clone("--quiet --no-checkout")} && cd "$draft" &&
    { git cat-file -e ${checkout.sha} 2>/dev/null || step fetch --quiet origin ${checkout.sha}; } &&
    step checkout --quiet --detach ${checkout.sha}`;
}

/** Links are followed, as the agent's tools would follow them. */
const listSkills = `
  room=${limits.repositorySkillBytesMax} files=${limits.skillFilesMax} count=0
  declare -A seen
  for skill in {.claude,.agents}/skills/*; do
    [[ -f $skill/SKILL.md ]] && real=$(realpath -- "$skill") && [[ -z \${seen[$real]} ]] || continue
    seen[$real]=1
    ((++count <= ${limits.skillsPerAgentMax})) || break
    mapfile -d '' -n $((files + 1)) names < <(timeout ${limits.fileToolMs / 1000} find -L "$skill" -type f -print0)
    size=$(printf '%s\\0' "\${names[@]}" | xargs -0 cat -- | head -c $((room + 1)) | wc -c)
    if ((size > room || \${#names[@]} > files)); then echo "oversize $(word "$skill")"; continue; fi
    ((room -= size, files -= \${#names[@]}))
    echo "skill $(word "$skill")"
    for name in "\${names[@]}"; do echo "file $(word "\${name#"$skill"/}") $(gzip <"$name" | base64 -w0)"; done
  done`;

/** Clones the repository unless its folder holds something, and prints the first page. */
export function cloneScript(repository: RepositoryResource): string {
  const script = `
    word() { printf %s "$1" | base64 -w0; }
    step() {
      said=$(set -o pipefail; timeout ${limits.cloneMs / 1000} git "$@" 2>&1 9>&- | tail -c ${limits.errorCharsMax}) && return
      echo "failed $1 $? $(word "$said")"
      return 1
    }
    # After a crash or an interrupt, another thread's try may still be running.
    exec 9>/dev/shm/.drover-${repository.id} && flock 9 2>/dev/null
    rm -rf "$draft"
    {
      if [[ $(ls -A "$folder") ]]; then echo present
      elif ${gitSteps(repository)}; then echo cloned; cd "$draft" && { ${listSkills}; }
      else rm -rf "$draft"; fi
      echo end
    } >"$report" 2>/dev/null
    ${printPage(0)}`;
  return commandFor(repository, script);
}

export function pageScript(repository: RepositoryResource, page: number): string {
  return commandFor(repository, printPage(page));
}

function printPage(page: number): string {
  const size = limits.outputBytesMax;
  return `if (($(wc -c <"$report") <= ${(page + 1) * size})) && [[ -d $draft ]]; then mv -T "$draft" "$folder" || exit; fi
    dd if="$report" bs=${size} skip=${page} count=1 iflag=fullblock status=none`;
}
