# shellcheck shell=bash
# Two connections play ping-pong while idle listeners, each on its own channel, grow in number.
step=$(param step 100)
max=$(param max 1000)
if ! [[ $step =~ ^[1-9][0-9]*$ && $max =~ ^[1-9][0-9]*$ ]] || ((step > max)); then
    echo "step and max must be whole numbers, with step from 1 to max" >&2
    exit 1
fi
points=$((max / step + 1))

setting max_connections=$((max + 20))
for ((idle = 0; idle + step <= max; idle += step)); do
    measure --at idle="$idle" --of "$points" --untraced pingpong
    listeners "$step" --channel 'idle_{n}'
done
measure --at idle="$idle" --of "$points" pingpong
