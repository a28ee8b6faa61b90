statechart:
  name: Oven
  preamble: |
    POWERS = [300, 600, 900]
    setdefault('level', 1)
    seconds = 0

    def clamp(value, low, high):
        return max(low, min(value, high))
  root state:
    name: oven
    initial: plugged in
    on exit: seconds = 0
    states:
      - name: unplugged
        type: final
        on entry: left = seconds
      - name: plugged in
        transitions:
          - event: unplug
            target: unplugged
        parallel states:
          - name: door
            initial: closed
            states:
              - name: closed
                transitions:
                  - {event: door, target: ajar}
              - name: ajar
                on entry: send('lamp', lit=True)
                on exit: send('lamp', lit=False)
                transitions:
                  - {event: door.close, target: closed}
          - name: light
            transitions:
              - event: lamp
                action: |
                  lit = event.lit
                  switched = setdefault('switched', 0) + 1
          - name: program
            initial: setting
            transitions:
              - {event: reset, target: setting, action: seconds = 0}
            states:
              - name: setting
                transitions:
                  - event: add time
                    action: seconds += getattr(event, 'seconds', 3)
                  - event: power
                    action: level = clamp(level + event.by, 0, 2)
                  - event: start
                    guard: seconds > 0 and active('closed')
                    target: heating
              - name: heating
                on entry: watts = POWERS[level]
                on exit: watts = 0
                transitions:
                  - {guard: not active('closed'), target: setting, priority: high}
                  - guard: after(1)
                    target: heating
                    priority: low
                    action: |
                      seconds -= 1
                      if seconds == 0:
                          for n in range(3):
                              send('beep', number=n)
                  - {guard: seconds == 0, target: finished}
              - name: finished
                on entry: beeps = []
                transitions:
                  - {event: beep, action: beeps.append(event.number)}
                  - {guard: idle(5), target: setting}
                  - {event: start}
