description: Summarises many files, each with an agent of its own, and then all of them together.
inputs:
  pattern:
    description: The files, as a glob such as `docs/**/*.md`
  question:
    description: What the summaries are to answer
    default: What is in it, and what matters most?
steps:
  files:
    # Where there is a repository, what it ignores is left out.
    shell: |
      set -o pipefail
      if git rev-parse --is-inside-work-tree >/dev/null 2>&1; then
        git -c core.quotePath=false ls-files --cached --others --exclude-standard -- ":(glob)$PATTERN"
      else
        shopt -s globstar nullglob; IFS=
        for file in $PATTERN; do [ -f "$file" ] && printf '%s\n' "$file"; done
      fi | sort -u | grep . || { echo "no file matches $PATTERN" >&2; exit 1; }
    env: { PATTERN: "{{ inputs.pattern }}" }
  summaries:
    needs: [files]
    for_each: steps.files.output | lines
    as: explore
    agent: "Read the file {{ item }}, and answer in at most five sentences: {{ inputs.question }}"
    retries: 1
  overview:
    needs: [summaries]
    as: explore
    agent: |
      Below is a summary of each of several files. From them alone, answer for all the files
      together, and name the files that each point comes from: {{ inputs.question }}

      {% for file in steps.files.output | lines %}
      ## {{ file }}
      {{ steps.summaries.output[loop.index0] }}

      {% endfor %}
