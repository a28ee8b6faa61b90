statechart:
  name: Stopwatch
  preamble: |
    elapsed = 0
    laps = []
  root state:
    name: watch
    initial: on
    states:
      - name: asleep
        transitions:
          - {event: wake, target: as before}
      - name: on
        initial: stopped
        transitions:
          - {event: sleep, target: asleep}
        states:
          - {name: as before, type: deep history, memory: stopped}
          - name: stopped
            transitions:
              - {event: start, target: running}
              - {event: reset, action: "elapsed, laps = 0, []"}
          - name: running
            initial: live
            on entry: since = time
            on exit: elapsed += time - since
            transitions:
              - {event: stop, target: stopped}
            states:
              - name: live
                transitions:
                  - event: lap
                    target: frozen
                    action: |
                      laps.append(elapsed + time - since)
                      send('thaw', delay=2.5, lap=len(laps))
              - name: frozen
                transitions:
                  - {event: thaw, guard: event.lap == len(laps), target: live}
                  - {event: lap, guard: after(1), target: live}
