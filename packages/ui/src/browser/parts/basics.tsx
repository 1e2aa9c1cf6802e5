import type { ComponentChildren, JSX } from "preact";
import { useId, useState } from "preact/hooks";
import type { Tone } from "../../report.ts";

/** A shape for each colour, for those who cannot tell the colours apart. */
export const ICONS: Readonly<Record<Tone, string>> = { good: "✓", bad: "✗", warning: "!", plain: "" };

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return (
    <span class={`badge ${tone}`}>
      {ICONS[tone] && <span aria-hidden="true">{ICONS[tone]} </span>}
      {children}
    </span>
  );
}

/** A variant's name, which breaks into lines between its keys. */
export function VariantName({ name }: { name: string }): JSX.Element {
  return (
    <>
      {name.split(/(?<=,)(?=\S)/).map((part) => (
        <span class="unbroken">{part}</span>
      ))}
    </>
  );
}

interface SectionProps {
  title: string;
  hint?: string;
  id?: string;
  children: ComponentChildren;
}

export function Section({ title, hint, id, children }: SectionProps): JSX.Element {
  return (
    <section aria-label={title}>
      <h2 id={id} tabIndex={-1}>
        {title}
      </h2>
      {hint && <p class="hint">{hint}</p>}
      {children}
    </section>
  );
}

export function ErrorNotice({ message }: { message: string | null | undefined }): JSX.Element | null {
  return message ? (
    <p class="notice bad" role="alert">
      {message}
    </p>
  ) : null;
}

export function BulletList({ lines }: { lines: readonly string[] }): JSX.Element | null {
  return lines.length > 0 ? (
    <ul class="lines">
      {lines.map((line) => (
        <li>{line}</li>
      ))}
    </ul>
  ) : null;
}

interface SelectProps {
  label: string;
  value: string;
  options: readonly (readonly [value: string, text: string])[];
  onChoose(this: void, value: string): void;
}

export function Select({ label, value, options, onChoose }: SelectProps): JSX.Element {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <select id={id} value={value} onChange={(event) => onChoose(event.currentTarget.value)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

interface CollapsibleProps {
  summary: ComponentChildren;
  isOpen?: boolean;
  children: ComponentChildren;
}

/** What is closed is not drawn, so that many can stand on a page. */
export function Collapsible({ summary, isOpen = false, children }: CollapsibleProps): JSX.Element {
  const [open, setOpen] = useState(isOpen);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {open && children}
    </details>
  );
}
