import type { ComponentChildren, JSX } from "preact";
import { Section, VariantName } from "./basics.tsx";
import { usePages } from "./pager.tsx";

const ROWS = 50;

export interface TableColumn<Row> {
  name: string;
  cell(row: Row): ComponentChildren;
  /** A `figure` is right-aligned, `prose` may wrap, and `wide` prose takes the spare room. */
  kind?: "figure" | "prose" | "wide";
}

interface DataTableProps<Row> {
  name: string;
  rows: readonly Row[];
  /** The first column is the row header. */
  columns: readonly (TableColumn<Row> | false)[];
  noun?: string;
  pageSize?: number;
  /** See `usePages`. */
  listKey?: string;
  /** The key of its page in the URL. By default it has one unless it has a `listKey`. */
  pageParam?: string;
  class?: string;
  /** Needed if rows can move, so that the focus moves with them. */
  keyOf?(this: void, row: Row): string;
}

/** A paginated table. In a narrow window it scrolls sideways, also by keyboard. */
export function DataTable<Row>(props: DataTableProps<Row>): JSX.Element {
  const { name, rows, columns, noun = "rows", pageSize = ROWS, listKey, keyOf } = props;
  const { pageParam = listKey === undefined ? `page of ${name}` : "" } = props;
  const { shown, pager } = usePages(rows, pageSize, noun, listKey, pageParam);
  const present = columns.filter((column) => column !== false);
  return (
    <>
      <div class="scroller" role="group" aria-label={name} tabIndex={0}>
        <table aria-label={name} class={props.class}>
          <thead>
            <tr>
              {present.map((column) => (
                <th scope="col" class={column.kind} data-column={column.name}>
                  <VariantName name={column.name} />
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {shown.map((row) => (
              <tr key={keyOf?.(row)}>
                {present.map((column, index) =>
                  index === 0 ? (
                    <th scope="row">{column.cell(row)}</th>
                  ) : (
                    <td class={column.kind} data-name={column.name}>
                      {column.cell(row)}
                    </td>
                  ),
                )}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      {pager}
    </>
  );
}

/** A section that consists of one table, and has that table's name as its title. */
export function TableSection<Row>({ hint, ...table }: DataTableProps<Row> & { hint?: string }): JSX.Element {
  return (
    <Section title={table.name} hint={hint}>
      <DataTable {...table} />
    </Section>
  );
}
