// What a dashboard's JSON may hold, put together from the types that Grafana publishes in @grafana/schema.
// That package leaves open how panels, overrides, queries and transformations fit in; this file closes it.
import type * as grafana from '@grafana/schema';
import type * as barchart from '@grafana/schema/dist/esm/raw/composable/barchart/panelcfg/x/BarChartPanelCfg_types.gen';
import type * as stat from '@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen';
import type * as table from '@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen';
import type * as timeseries from '@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen';
import type * as trend from '@grafana/schema/dist/esm/raw/composable/trend/panelcfg/x/TrendPanelCfg_types.gen';

// JSON has the values of enums, not their members.
type Plain<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Plain<T[K]> } : T;

// Grafana publishes no types for SQL queries, transformations and links there. These follow its source.
interface SqlQuery extends grafana.DataQuery {
  editorMode: 'code';
  format: 'table';
  rawQuery: true;
  rawSql: string;
}
type Transformation =
  | { id: 'partitionByValues'; options: { fields: string[]; keepFields: boolean; naming: { asLabels: boolean } } }
  | { id: 'joinByField'; options: { byField: string; mode: 'outer' } }
  | { id: 'groupingToMatrix'; options: { rowField: string; columnField: string; valueField: string } };
interface DataLink {
  title: string;
  url: string;
}

type Standard = Omit<grafana.FieldConfig, 'custom' | 'links'> & { links?: DataLink[] };

type Property<Config, Prefix extends string> = {
  [K in keyof Config & string]-?: { id: `${Prefix}${K}`; value: Config[K] };
}[keyof Config & string];

type Panel<Type, Options, Custom> = Omit<
  grafana.Panel,
  'type' | 'options' | 'fieldConfig' | 'targets' | 'transformations'
> & {
  type: Type;
  options: Options;
  targets: SqlQuery[];
  transformations?: Transformation[];
  fieldConfig: {
    defaults: Standard & { custom?: Custom };
    overrides: {
      matcher: { id: 'byName'; options: string };
      properties: (
        | Property<Standard, ''>
        | Property<Custom, 'custom.'>
        | Property<grafana.HideSeriesConfig, 'custom.hideFrom.'>
      )[];
    }[];
  };
};

export type Dashboard = Plain<
  Omit<grafana.Dashboard, 'panels' | 'annotations'> & {
    annotations?: { list: grafana.AnnotationQuery<SqlQuery>[] };
    panels: (
      | grafana.RowPanel
      | Panel<'barchart', barchart.Options, barchart.FieldConfig>
      | Panel<'stat', stat.Options, never>
      | Panel<'table', table.Options, table.FieldConfig>
      | Panel<'timeseries', timeseries.Options, timeseries.FieldConfig>
      | Panel<'trend', trend.Options, trend.FieldConfig>
    )[];
  }
>;
